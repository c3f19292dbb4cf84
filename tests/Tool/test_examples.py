"""The programs that link libmoegen as its users do."""

import json
import unittest
from pathlib import Path

from tool_case import BUILD, NO_GPU, ToolCase

NO_GPU_ADVICE = "Install the driver|CUDA_VISIBLE_DEVICES"
AFMOE = BUILD / "bin" / "moegen-example-afmoe"
AFMOE_CONFIG = Path(__file__).resolve().parents[2] / "examples" / "afmoe" / "config.json"


class ExamplesTest(ToolCase):
    def test_without_a_gpu_they_fail_with_the_librarys_advice(self):
        for name in ["moegen-example-cpp", "moegen-example-c", "moegen-example-distributions"]:
            program = BUILD / "bin" / name
            if not program.exists():
                self.skipTest("the examples were not built, since the CUDA runtime was not found")
            result = self.execute([program], status=1, environment=NO_GPU)
            self.assertRegex(result.stderr, NO_GPU_ADVICE)


@unittest.skipUnless(AFMOE.exists(), "the AfMoE example was not built, since cuBLAS was not found")
class AfmoeTest(ToolCase):
    def run_with(self, changes, status=0, environment=None):
        self.write("config.json", json.dumps(json.loads(AFMOE_CONFIG.read_text()) | changes))
        return self.execute([AFMOE, "config.json"], status, environment)

    def test_the_ranks_add_up_to_the_float64_block(self):
        if self.moe_gen_json("verify --model mixtral --rows 1")["device"] == "emulator":
            self.skipTest("the AfMoE example needs a GPU")
        for changes in [{}, {"num_shared_experts": 0, "route_norm": False}]:
            with self.subTest(changes):
                self.assertIn("The ranks add up", self.run_with(changes).stdout)

    def test_without_a_gpu_it_fails_with_the_librarys_advice(self):
        self.assertRegex(self.run_with({}, 1, NO_GPU).stderr, NO_GPU_ADVICE)

    def test_it_refuses_a_block_that_it_does_not_compute(self):
        for changes, word in [
            ({"score_func": "softmax"}, "score_func"),
            ({"hidden_act": "gelu"}, "SiLU"),
            ({"n_group": 4, "topk_group": 2}, "groups"),
            ({"moe_intermediate_size": 0}, "moe_intermediate_size"),
        ]:
            with self.subTest(changes):
                self.assertIn(word, self.run_with(changes, 1).stderr)
