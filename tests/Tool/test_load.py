"""`run` with a distribution, and its report of the load."""

import json
import unittest
from collections import Counter
from pathlib import Path

from tool_case import BAD_INPUT, ToolCase

RUN = "run --experts 4 --top-k 1 --device cpu"
REAL_DUMP = Path(__file__).parents[3] / "shared/cases/sglang-deepseek-v3-decode.json"


class LoadTest(ToolCase):
    def load_of(self, arguments):
        return self.moe_gen_json(f"{RUN} {arguments}")["experts"]["load"]

    def test_balanced_is_exactly_even(self):
        self.assertEqual(
            self.moe_gen_json(f"{RUN} --rows 40 --distribution balanced --ep 2"),
            {
                "experts": {"load": [10] * 4, "max_over_mean": 1},
                "ranks": {"load": [20, 20], "max_over_mean": 1},
                "asked": {"max_over_mean": 1},
            },
        )
        small = self.moe_gen_json("run --model deepseek-v3 --device cpu --distribution balanced --rows 4 --ep 8")
        self.assertEqual(small["ranks"]["load"], [4] * 8)

    def test_a_skewed_load_comes_back_as_it_was_asked_for(self):
        self.write("load.json", str([20.5] + [235.5 / 255] * 255))
        report = self.moe_gen_json("run --model deepseek-v3 --device cpu --distribution load.json")
        self.assertAlmostEqual(report["experts"]["max_over_mean"], 20.5, places=2)
        result = self.moe_gen("run --model mixtral --device cpu --distribution hot:1:80% --load")
        self.assertRegex(result.stderr, "warning: the load .* out of reach: .* expert 0 gets 50% and not 80%")

    @unittest.skipUnless(REAL_DUMP.exists(), "a dump of a real server is not here")
    def test_a_real_dump_is_replayed(self):
        recorded = json.loads(REAL_DUMP.read_text())["logical_count"]
        report = self.moe_gen_json(f"run --model deepseek-v3 --device cpu --distribution {REAL_DUMP}")["layers"]
        self.assertEqual([layer["layer"] for layer in report], list(range(3, 61)))
        for layer in report:
            counts = recorded[layer["layer"]]
            self.assertAlmostEqual(layer["experts"]["max_over_mean"] * sum(counts) / max(counts) / 256, 1, delta=0.03)

    def test_every_layer_of_a_file_is_reported_and_pictured(self):
        self.write("a<b>.json", '{"logical_count": [[0, 0, 0, 0], [1, 1, 1, 5], [0, 0, 1, 1]]}')
        result = self.moe_gen(f"{RUN} --distribution a<b>.json --load --ep 2 --report page.html")
        self.assertRegex(result.stdout, r"layer +asked +got +ranks\n1 +2.500 +2.500 +1.500\n2 +2.000 +2.000 +2.000\n")
        page = self.read("page.html")
        self.assertIn("<h1>Expert load: a&lt;b&gt;.json</h1>", page)
        self.assertIn("<tr><td>1<td>2.50<td>2.50<td>0.50<td>1.50</tr>", page)
        # In layer 2, the second row of the maps, experts 2 and 3 have twice the mean.
        self.assertEqual(page.count("<path class='l8' d='M2 1.5h1M3 1.5h1'/>"), 2)

    def test_real_routing_is_reported_for_experts_and_ranks(self):
        self.write_logits("in", [[0, 1, 0, 0]] * 5 + [[1, 0, 0, 0]] + [[0, 0, 0, 1]] * 2)
        self.assertEqual(self.load_of("--input in"), [1, 5, 0, 2])
        self.assertEqual(self.load_of("--input in --distribution real"), [1, 5, 0, 2])
        report = self.moe_gen(f"{RUN} --input in --load --ep 2").stdout
        self.assertIn("max over mean: 2.500 (expert 1 has 5)", report)
        self.assertIn("max over mean: 1.500 (rank 0 has 6)", report)
        self.assertRegex(report, r"(?m)^3 +2 +#{20}$")

    def test_the_report_counts_the_ids_that_the_kernel_wrote(self):
        load = self.moe_gen_json("run --model mixtral --device emulator --rows 99 --distribution zipf:2 --output out")
        counts = Counter(self.read_tensor("out", "ids"))
        self.assertEqual(load["experts"]["load"], [counts[expert] for expert in range(8)])
        self.assertGreater(counts[0], 5 * counts[7])

    def test_the_seed_decides_the_draws(self):
        first, again, other = (self.load_of(f"--rows 99 --distribution uniform --seed {seed}") for seed in [1, 1, 2])
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_a_layer_of_a_file_is_picked(self):
        self.write("layers.json", "[[0, 0, 7, 0], [0, 3, 0, 0]]")
        self.assertEqual(self.load_of("--rows 9 --distribution layers.json --distribution-layer 0"), [0, 0, 9, 0])
        self.assertEqual(self.load_of("--rows 9 --distribution layers.json --distribution-layer 1"), [0, 9, 0, 0])

    def test_that_layer_is_decimal_and_follows_the_models(self):
        self.write("layers.json", str([[1, 0, 0, 0]] * 10 + [[0, 0, 0, 1]] + [[1, 0, 0, 0]] * 21))
        for flags in ["--distribution-layer 010", "--model mixtral --layer 10"]:
            self.assertEqual(self.load_of(f"--rows 9 --distribution layers.json {flags}"), [0, 0, 0, 9])

    def test_errors_name_their_cause_and_leave_the_output(self):
        self.write("layers.json", "[[1, 1, 1, 1], [1, 2, 3, 4]]")
        self.write("negative.json", "[1, 1, -1, 1]")
        self.write("zeros.csv", "0,0,0,0\n")
        self.write("short.json", "[1, 1, 1]")
        self.write("out", "as it was")
        for flags, cause in [
            ("--distribution uniform", "--input is required"),
            ("--load --distribution zipf:steep", "zipf"),
            ("--load --distribution negative.json", r"negative\.json.*expert 2"),
            ("--load --distribution zeros.csv", r"zeros\.csv"),
            ("--load --distribution short.json", r"short\.json.*3"),
            ("--load --distribution layers.json", "holds 2 distributions; pick one"),
            (
                "--load --distribution layers.json --distribution-layer 2",
                "it has no layer 2; its layers go from 0 to 1",
            ),
            ("--load --distribution layers.json --distribution-layer -1", "must not be negative"),
            ("--load --distribution-layer 0", "requires --distribution"),
            ("--load --select sample", "needs --distribution"),
            ("--load --seed 18446744073709551616", "--seed must be"),
            ("--load --distribution layers.json --model mixtral --layer 1", "2 distributions for 32 layers"),
            ("--load --remap static", "--input is required"),
            ("--load --distribution uniform --select given", "--input is required"),
            ("--load --deck", "deck needs --distribution"),
            ("--report out", "--report"),
            ("--load --rows 1000000000", r"limit of 2\^30"),
            ("--ep 3", "--ep must divide the 4 experts"),
            ("--ep 0", "--ep must divide the 4 experts"),
        ]:
            with self.subTest(flags):
                result = self.moe_gen(f"{RUN} --output out {flags}", BAD_INPUT)
                self.assertRegex(result.stderr, cause)
                self.assertEqual((result.stdout, self.read("out")), ("", "as it was"))
