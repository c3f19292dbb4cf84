"""`moe-gen bundle`, and its files under nvcc. tests/Gpu/BundleTest.cpp runs their kernels."""

import json
import re
import shutil
import unittest
from pathlib import Path

from nvcc import STAND_IN_RUNTIME, STRICT_NVCC, WRAPS, fat
from tool_case import BAD_INPUT, BUILD, ToolCase

SAMPLE = Path(__file__).parents[1] / "Formats" / "bundle-v1.json"
SORTED = "--model mixtral --logits-dtype bf16 --sort blocks --sort-map drop"
MIXTRAL = {"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 8, "num_experts_per_tok": 2}
needs_nvcc = unittest.skipUnless(shutil.which("nvcc"), "nvcc is not on PATH")

# It is given an architecture, and then row counts. With none, it prints what is said of some bad arguments.
CALLER = """
#include <cmath>
#include <cstdlib>
#include "first.h"
#include "second.h"

namespace sorted = first::sorted;

sorted::Args good(std::int64_t rows) {
  alignas(16) static std::int32_t memory[4];
  return {.rows = rows, .logits = memory, .weights = reinterpret_cast<float *>(memory), .ids = memory,
          .expert_map = memory, .block_size = 16, .sorted_ids = memory, .expert_ids = memory,
          .num_tokens_post_pad = memory, .workspace = memory, .workspace_bytes = sorted::workspace_bytes(rows)};
}

#define SPOIL(change) { \\
  sorted::Args args = good(100); \\
  args.change; \\
  std::puts(sorted::launch(args, nullptr) == cudaErrorInvalidValue ? sorted::objection(args) : "taken"); }

int main(int count, char **words) {
  stand_in_arch = std::atoi(words[1]);
  for (int i = 2; i < count; ++i) {
    const cudaError_t status = sorted::launch(good(std::atoll(words[i])), nullptr);
    std::fputs(status == cudaSuccess ? "\\n" : cudaGetErrorName(status), stderr);
  }
  if (count > 2)
    return 0;
  SPOIL(rows = -1) SPOIL(logits = nullptr) SPOIL(logits = static_cast<const char *>(args.logits) + 1)
  SPOIL(row_stride = 7) SPOIL(scale = NAN) SPOIL(expert_map.element_bytes = 2) SPOIL(block_size = 0)
  SPOIL(sorted_length = 200) SPOIL(workspace_bytes -= 1) SPOIL(workspace = nullptr)
  std::printf("%g %zu\\n", good(1).scale, sorted::workspace_bytes(100));
  return second::sorted::launch({}, nullptr);
}
"""


class BundleTest(ToolCase):
    def bundle(self, specs, flags="", status=0, **others):
        self.write("list.json", json.dumps({"version": 1, "specs": specs} | others))
        return self.moe_gen(f"bundle list.json {flags}", status)

    def assert_compiles(self, *flags):
        result = self.execute([*STRICT_NVCC, *flags])
        self.assertEqual(result.stdout + result.stderr, "")

    def emitted(self, flags):
        """The bodies of the kernels that the library launches."""
        return re.findall(
            r"#else\n(.*?)#endif\n}", self.moe_gen(f"emit {flags}").stdout.partition("__global__")[2], re.S
        )

    def launched(self, arch, rows):
        """For each row count, the bodies of the kernels that the caller launches."""
        bodies = dict(re.findall(r" void (moe_\w+)\(.*?#else\n(.*?)#endif\n}", self.read("first.cu"), re.S))
        symbols = self.execute(["nm", "--demangle", "caller"]).stdout
        names = {int(at, 16): name for at, name in re.findall(r"(\w+) . moe_bundles::first::(moe_\w+)\(", symbols)}
        lines = self.execute([self.folder / "caller", *map(str, [arch, *rows])]).stderr.splitlines()
        return [[bodies[names[int(address, 16)]] for address in line.split()] for line in lines]

    @needs_nvcc
    def test_two_bundles_in_one_program_launch_what_the_library_would(self):
        self.moe_gen(f"bundle {SAMPLE} --name first")
        self.bundle({"sorted": {"kernel": "activation", "width": 8}}, "--name second --arch sm_100")
        self.write("caller.cpp", f'#include "{STAND_IN_RUNTIME}"\n{CALLER}')
        self.assert_compiles(*fat(75, 90), "-c", "first.cu")
        self.assert_compiles(*fat(75), "-c", "second.cu")
        self.execute(
            ["nvcc", "-std=c++20", "-Xcompiler=-no-pie", *WRAPS, "caller.cpp", "first.o", "second.o", "-o", "caller"]
        )

        rows = [1, 4, 5, 16, 17, 48, 49, 128, 129, 1024, 4097, 16384, 16385, 1 << 20]
        ampere, hopper = ([self.emitted(f"{SORTED} --arch sm_{arch} --rows {n}") for n in rows] for arch in [80, 90])
        self.assertEqual({len(kernels) for kernels in hopper}, {2, 3})
        self.assertNotEqual(ampere, hopper)
        for arch, expected in {80: ampere, 89: ampere, 90: hopper, 100: hopper, 120: ampere}.items():
            self.assertEqual(self.launched(arch, rows), expected, arch)
        # With no rows, the sort still writes its total.
        self.assertEqual([len(kernels) for kernels in self.launched(90, [0])], [1])
        self.assertEqual(self.execute([self.folder / "caller", "75", "1"]).stderr, "cudaErrorNoKernelImageForDevice")

        *objections, defaults = (refused := self.execute([self.folder / "caller", "90"])).stdout.splitlines()
        self.assertEqual(refused.stderr, "")
        self.assertEqual(
            " ".join(re.match(r"\w+", objection)[0] for objection in objections),
            "rows logits logits row_stride scale expert_map block_size sorted_length workspace workspace",
        )
        self.assertEqual(defaults, "2.5 64")

    @needs_nvcc
    def test_every_kind_has_a_launcher_and_two_bundles_can_share_a_source(self):
        routing = {"experts": 16, "top_k": 2}
        specs = {
            "router": {"model": "deepseek-v4-flash", "layer": 0, "remap": "replicas", "count_load": True},
            "chain": routing | {"hidden_size": 256, "norm": "vllm", "add_residual": True, "sort": "aligned"},
            "capped": routing | {"drop": "weight", "drop_per_sequence": True, "capacity_factor": 1.25},
            "gate": {"kernel": "gate", "experts": 16, "hidden_size": 64},
            "sort": routing | {"kernel": "sort", "sort": "masked"},
            "norm": {"kernel": "norm", "hidden_size": 256, "quantize": "group"},
            "activation": {"kernel": "activation", "width": 64, "formula": "swigluoai"},
            "dispatch": {"kernel": "dispatch", "hidden_size": 256, "top_k": 2},
            "combine": {"kernel": "combine", "hidden_size": 256, "top_k": 2},
        } | {kind: routing | {"kernel": kind} for kind in ["router_backward", "balance", "balance_backward"]}
        self.bundle(specs, "--name every --arch sm_90")
        # These entries have the names of their bundle, of a function that kernels call, and of the launcher's own.
        self.bundle(dict.fromkeys(["again", "fabsf", "bundle", "launch"], "mixtral"), "--name again")
        self.write("both.cu", self.read("every.cu") + self.read("again.cu"))
        self.assert_compiles(*fat(75), "-c", "both.cu")
        symbols = self.execute(["nm", "--demangle", "--defined-only", "both.o"]).stdout
        self.assertEqual(set(re.findall(r" T every::(\w+)::launch\(", symbols)), specs.keys())

    def test_kernels_and_the_device_library_are_there_once(self):
        self.bundle({"one": "mixtral"}, "--name one")
        self.bundle({"one": "mixtral", "scaled": {"model": "mixtral", "scale": 3}}, "--name two")
        self.assertEqual(self.read("two.cu").count("__global__"), self.read("one.cu").count("__global__"))
        self.assertEqual(self.read("two.cu").count("MOE_FN unsigned thread_index()"), 1)
        self.assertEqual(re.findall(r"float scale = (.*)F;", self.read("two.h")), ["1.0", "3.0"])

    def test_a_bad_list_is_refused_and_nothing_is_written(self):
        for specs, flags, others, words in [
            ({}, "", {}, "gives each spec a name"),
            (["mixtral"], "", {}, "gives each spec a name"),
            ({"deepseek-v3": "deepseek-v3"}, "", {}, "'deepseek-v3' must be up to 100 letters"),
            ({"int": "mixtral"}, "", {}, "is a keyword"),
            ({"Indices": "mixtral"}, "", {}, "is reserved"),
            ({"a": "mixtral", "b": {"experts": 2, "top_k": 3}}, "", {}, "list.json: b: top_k"),
            ({"a": 7}, "", {}, "list.json: a: "),
            ({"a": "mixtral"}, "", {"field": {}}, "'fields'"),
            ({"a": "mixtral"}, "", {"version": 2}, "version"),
            ({"a": "mixtral"}, "--name ../up", {}, "--name '../up' must be"),
            ({"a": "mixtral"}, "--arch sm_75", {}, "sm_80 or later"),
            ({"a": "mixtral"}, "-o missing", {}, "cannot write missing/list.h"),
            ({"a": "mixtral"}, "--depfile list.json", {}, "would be lost"),
            ({f"a{i}": "mixtral" for i in range(257)}, "", {}, "limit of 256"),
        ]:
            with self.subTest(words):
                self.assertIn(words, self.bundle(specs, flags, BAD_INPUT, **others).stderr)
                self.assertEqual([file.name for file in self.folder.iterdir()], ["list.json"])

    def test_only_a_bundles_own_files_are_replaced(self):
        for name in ["list.h", "list.cu"]:
            self.write(name, "// mine")
            self.assertIn(f"{name}: it is not a bundle's file", self.bundle({"a": "mixtral"}, "", BAD_INPUT).stderr)
            self.assertEqual({file.name for file in self.folder.iterdir()}, {"list.json", name})
            self.assertEqual(self.read(name), "// mine")
            (self.folder / name).unlink()
        self.bundle({"old": "mixtral"})
        self.write("list.h", "// The project's licence.\n" + self.read("list.h"))
        self.bundle({"fresh": "mixtral"})
        self.assertIn("namespace fresh", self.read("list.h"))
        self.assertIn("namespace list::fresh", self.read("list.cu"))

    @needs_nvcc
    def test_cmake_undoes_fast_math_and_follows_a_config(self):
        (self.folder / "my model").mkdir()
        self.write("my model/config.json", json.dumps(MIXTRAL))
        self.write("list.json", json.dumps({"version": 1, "specs": {"mine": {"config": "my model"}}}))
        self.write(
            "CMakeLists.txt",
            """cmake_minimum_required(VERSION 3.22)
            project(engine LANGUAGES CUDA)
            find_package(moegen REQUIRED)
            moegen_add_bundle(routers list.json ARCH sm_80 sm_100)""",
        )
        options = [f"PREFIX_PATH={BUILD}", "CUDA_ARCHITECTURES=80-real", "CUDA_FLAGS=--use_fast_math"]
        self.execute(["cmake", "-B", "build", "-GNinja", *[f"-DCMAKE_{option}" for option in options]])
        self.execute(["cmake", "--build", "build"])
        self.assertIn("for sm_80, sm_100.", self.read("build/moegen-bundles/routers/routers.h"))
        self.assertIn("no work to do", self.execute(["ninja", "-C", "build", "-n"]).stdout)
        self.write("my model/config.json", json.dumps(MIXTRAL | {"num_experts_per_tok": 3}))
        self.execute(["ninja", "-C", "build", "moegen-bundles/routers/routers.h"])
        self.assertIn("--top-k 3", self.read("build/moegen-bundles/routers/routers.h"))
