"""The commands, given a gate, a sort or an activation."""

import json
import re
import shutil
import struct
import unittest

from tool_case import BAD_INPUT, NO_GPU, ToolCase

GATE = "--kernel gate --experts 2 --hidden-size 8"
SORT = "--kernel sort --experts 3 --top-k 2"
ACTIVATION = "--kernel activation --formula relu2 --width 2 --dtype f32"
WHOLE = "--experts 8 --top-k 2 --hidden-size 16 --sort ragged"
STRUCT_CODES = {"F16": "e", "F32": "f", "I32": "i", "I64": "q"}


class KindsTest(ToolCase):
    def write_tensors(self, name, **tensors):
        """Each is (dtype, shape, elements)."""
        header, body = {}, b""
        for tensor, (dtype, shape, elements) in tensors.items():
            data = struct.pack(f"<{len(elements)}{STRUCT_CODES[dtype]}", *elements)
            header[tensor] = {"dtype": dtype, "shape": shape, "data_offsets": [len(body), len(body) + len(data)]}
            body += data
        text = json.dumps(header).encode()
        (self.folder / name).write_bytes(struct.pack("<Q", len(text)) + text + body)

    def assert_run_gives(self, spec, **expected):
        for device in ["cpu", "emulator"]:
            with self.subTest(device):
                self.moe_gen(f"run {spec} --input in --output {device} --device {device}")
                self.assertEqual({name: self.read_tensor(device, name) for name in expected}, expected)

    def kernels_in(self, arguments):
        return re.findall(r"__global__.*?void (\w+)\(", self.moe_gen(f"emit {arguments}").stdout, re.DOTALL)

    def test_the_command_over_several_kernels_gives_them_again(self):
        source = self.moe_gen("emit --experts 64 --top-k 4 --hidden-size 128 --sort ragged --rows 48").stdout
        command = source.partition("moe-gen ")[2].partition("\n//\n")[0].replace("//", "")
        self.assertGreater(source.count("__global__"), 1)
        self.assertEqual(self.moe_gen(command).stdout, source)

    def test_run_a_gate(self):
        weights = [1] * 8 + [0.5, 0, 0, 0, 0, 0, 0, -1]
        self.write_tensors("in", hidden=("F16", [1, 8], range(1, 9)), gate_weights=("F32", [2, 8], weights))
        self.assert_run_gives(f"{GATE} --hidden-dtype f16 --gate-dtype f32", gate_logits=[36, -7.5])

    def test_run_a_sort(self):
        self.write_tensors("in", ids=("I32", [2, 2], [0, -1, 2, 0]), block_size=("I64", [1], [2]))
        self.assert_run_gives(
            SORT, sorted_ids=[0, 3, 2, 4, 4, 4, 4], expert_ids=[0, 2, -1, -1], num_tokens_post_pad=[4]
        )

    def test_run_an_activation(self):
        self.write_tensors("in", input=("F32", [2, 2], [3, -1, 0.5, 2]))
        self.assert_run_gives(ACTIVATION, output=[9, 0, 0.25, 4])

    def test_run_names_the_tensor_at_fault(self):
        self.write_tensors("ids", ids=("I32", [1, 2], [0, 1]))
        self.write_tensors("zero", ids=("I32", [1, 2], [0, 1]), block_size=("I64", [1], [0]))
        self.write_logits("logits", [[0] * 8])
        for arguments, message in [
            (f"{SORT} --input ids", "'block_size' is missing"),
            (f"{SORT} --input zero", "block_size must be from 1"),
            (f"{SORT} --ids-dtype i64 --input zero", "see ids_dtype"),
            (f"{WHOLE} --input ids", "'hidden' is missing"),
            (f"{WHOLE} --norm vllm --input logits", "'hidden' is missing"),
        ]:
            self.assertIn(message, self.moe_gen(f"run {arguments} --output out --device cpu", BAD_INPUT).stderr)

    def test_run_skips_the_gate_for_a_file_of_logits(self):
        self.write_logits("in", [[0, 1, 2, 3, 4, 5, 7, 6]])
        for name, flags in [("plain", "--experts 8 --top-k 2 --sort ragged"), ("gated", WHOLE)]:
            self.moe_gen(f"run {flags} --input in --output {name} --device cpu")
        self.assertEqual((self.folder / "gated").read_bytes(), (self.folder / "plain").read_bytes())

    def test_verify_each_kind(self):
        for spec in [GATE, SORT, ACTIVATION, WHOLE]:
            with self.subTest(spec):
                schedule = self.moe_gen_json(f"explain {spec}")[0]["schedules"][0]["schedule"]
                command = f"verify {spec} --rows 3 --schedule {schedule} --json"
                report = json.loads(self.moe_gen(command, environment=NO_GPU).stdout)
                self.assertTrue(report["passed"])
                # A chain has a kernel of its own for one row.
                self.assertEqual([entry["rows"] for entry in report["results"]], [8 if spec == WHOLE else 6])

    def test_explain_gives_a_spec_that_can_be_given_back(self):
        for spec, tensor in [
            (GATE, "gate_logits"),
            (SORT, "sorted_ids"),
            (ACTIVATION, "valid_rows"),
            (WHOLE, "scatter"),
        ]:
            with self.subTest(spec):
                self.assertIn(tensor, self.moe_gen(f"explain {spec}").stdout)
                self.write("spec.json", json.dumps(self.moe_gen_json(f"explain {spec}")[0]["spec"]))
                self.assertEqual(self.moe_gen("emit --spec spec.json").stdout, self.moe_gen(f"emit {spec}").stdout)

    def test_a_model_lends_its_sizes(self):
        spec = self.moe_gen_json("explain --model deepseek-v3 --kernel sort")[0]["spec"]
        self.assertEqual((spec["kernel"], spec["experts"], spec["top_k"]), ("sort", 256, 8))

    def test_emit_prints_the_kernels_of_one_launch(self):
        schedule = "gate-experts16-rows8-warps1+warp-rows4-vec1+sort-threads128-tiles16-fused4"
        for rows, count in [(4, 2), (5, 4), (65, 3)]:
            self.assertEqual(len(set(self.kernels_in(f"{WHOLE} --schedule {schedule} --rows {rows}"))), count, rows)
        self.assertIn("TileLayout", self.moe_gen(f"emit {GATE} --rows 65").stdout)

    def test_the_command_in_the_banner_gives_the_same_source(self):
        for spec in [GATE, SORT, ACTIVATION]:
            source = self.moe_gen(f"emit {spec}").stdout
            command = source.partition("moe-gen ")[2].partition("\n//\n")[0].replace("//", "")
            self.assertEqual(self.moe_gen(command).stdout, source, spec)

    def test_compile_fills_the_cache_once_for_any_constants(self):
        def cubins_after(arguments):
            self.moe_gen(f"compile {arguments} --arch sm_90")
            return len(self.moe_gen_json("cache list")["cubins"])

        first = cubins_after("--kernel activation --formula swiglustep --width 3")
        self.assertGreater(first, 0)
        self.assertEqual(cubins_after("--kernel activation --formula swiglustep --width 3 --limit 2"), first)
        self.assertGreater(cubins_after(GATE), first)

    @unittest.skipUnless(shutil.which("nvcc"), "nvcc is not on PATH")
    def test_pasted_kernels_compile_with_no_warning(self):
        specs = {"projecting": GATE, "sorting": f"{SORT} --rows 65536", "activating": ACTIVATION, "whole": WHOLE}
        sources = [self.moe_gen(f"emit --launcher --name {name} {spec}").stdout for name, spec in specs.items()]
        self.write("pasted.cu", "".join(sources))
        strict = ["-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra"]
        result = self.execute(["nvcc", "-std=c++17", "-arch=sm_90", *strict, "-c", "pasted.cu"])
        self.assertEqual(result.stdout + result.stderr, "")
