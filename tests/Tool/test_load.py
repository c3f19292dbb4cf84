"""`run` with a distribution, and its report of the load."""

from collections import Counter

from tool_case import BAD_INPUT, ToolCase

RUN = "run --experts 4 --top-k 1 --device cpu"


class LoadTest(ToolCase):
    def load_of(self, arguments):
        return self.moe_gen_json(f"{RUN} {arguments}")["experts"]["load"]

    def test_balanced_is_exactly_even(self):
        self.assertEqual(
            self.moe_gen_json(f"{RUN} --rows 40 --distribution balanced --ep 2"),
            {"experts": {"load": [10] * 4, "max_over_mean": 1}, "ranks": {"load": [20, 20], "max_over_mean": 1}},
        )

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
        first, again, other = (self.load_of(f"--distribution uniform --seed {seed}") for seed in [1, 1, 2])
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
            ("--load --distribution layers.json --distribution-layer 2", "from 0 to 1"),
            ("--load --distribution layers.json --distribution-layer -1", "must not be negative"),
            ("--load --distribution-layer 0", "requires --distribution"),
            ("--load --select sample", "needs --distribution"),
            ("--load --seed 18446744073709551616", "--seed must be"),
            ("--load --distribution layers.json --model mixtral --layer 1", "the model has more layers"),
            ("--load --remap static", "--input is required"),
            ("--load --distribution uniform --select given", "needs select: top_k or sample"),
            ("--load --rows 1000000000", r"limit of 2\^30"),
            ("--ep 3", "--ep must divide the 4 experts"),
            ("--ep 0", "--ep must divide the 4 experts"),
        ]:
            with self.subTest(flags):
                result = self.moe_gen(f"{RUN} --output out {flags}", BAD_INPUT)
                self.assertRegex(result.stderr, cause)
                self.assertEqual((result.stdout, self.read("out")), ("", "as it was"))
