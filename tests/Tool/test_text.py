"""What a user writes stays text: it never becomes code, a command or a path."""

import json
import shutil
import unittest

from tool_case import BAD_INPUT, BUILD, ToolCase

TOOL = BUILD / "bin" / "moe-gen"
EMIT = [TOOL, "emit", "--experts", "8", "--top-k", "2", "--arch", "sm_90"]


class TextTest(ToolCase):
    def test_a_kernel_name_that_would_not_compile_is_refused(self):
        for cause, names in {
            "must be up to 100": ["a(){}", "a\nb", "a b", "../a", "é", "a" * 101, "_a"],
            "is a keyword": ["int", "template", "xor_eq"],
            "is reserved": [
                *["moe", "main", "threadIdx", "float4", "size_t", "cudaMalloc", "atomicAdd", "a__b", "MOE_FN"],
                *["rsqrtf", "normcdf"],
            ],
        }.items():
            for name in names:
                with self.subTest(name):
                    self.assertIn(cause, self.execute([*EMIT, "--name", name], BAD_INPUT).stderr)

    def test_a_name_that_only_resembles_those_is_taken(self):
        for name in ["route", "integer", "cuda_route", "top4", "f", "softmax"]:
            self.assertIn(f" void {name}(", self.execute([*EMIT, "--name", name]).stdout)

    @unittest.skipUnless(shutil.which("nvcc"), "nvcc is not on PATH")
    def test_a_kernel_may_share_a_name_with_a_variable(self):
        names = ["rows", "config", "status", "row"]
        self.write("all.cu", "".join(self.execute([*EMIT, "--launcher", "--name", name]).stdout for name in names))
        self.execute(["nvcc", "-std=c++17", "-arch=sm_90", "-c", "all.cu"])

    def test_nothing_of_a_configs_text_or_path_reaches_the_source(self):
        text = "*/ marker \n#error marker"
        config = {"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 8, "num_experts_per_tok": 2}
        self.write("marker\n.json", json.dumps(config | {"_name_or_path": text, "architectures": [text]}))
        for stage in ["mlir", "cuda"]:
            source = self.execute([TOOL, "emit", "--config", "marker\n.json", "--stage", stage]).stdout
            self.assertIn("moe_route_e8_k2", source)
            self.assertNotIn("marker", source)

    def test_no_shell_reads_the_emulators_command(self):
        odd = self.folder / "-o a; $(echo b) 'c"
        odd.mkdir()
        self.write_logits("in.safetensors", [[1, 4, 2, 3]])
        run = "run --experts 4 --top-k 2 --device emulator --input in.safetensors --output out.safetensors"
        self.moe_gen(run, environment={"TMPDIR": odd.name})
        self.assertEqual(self.read_tensor("out.safetensors", "ids"), [1, 3])
