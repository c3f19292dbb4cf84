"""Each kind of file, as editors and spreadsheets save it, gives the clean file's result or a message with the cause."""

import json

from tool_case import BAD_INPUT, NO_GPU, UNAVAILABLE, ToolCase

EXPLAIN = "explain --arch sm_90 --json"
DRAW = "run --device cpu --json --rows 100 --experts 4 --top-k 1 --distribution"
SPECS = [
    {"experts": 8, "top_k": 2, "score": "sigmoid", "hidden_size": 64, "sort": "blocks"},
    {"kernel": "gate", "experts": 8, "hidden_size": 64, "hidden_dtype": "f16"},
    {"kernel": "sort", "experts": 8, "top_k": 2, "sort": "ragged"},
    {"kernel": "activation", "formula": "swigluoai", "width": 8, "alpha": 1.5},
]


def encodings(text):
    windows = text.replace("\n", "\r\n")
    return [windows.encode(encoding) for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]]


def by_hand(fields):
    """With comments, a trailing comma, 8.0 for 8 and capital letters."""

    def spelt(value):
        if isinstance(value, int):
            return float(value)
        return value.capitalize() if isinstance(value, str) else value

    lines = [f"  {json.dumps(name)}: {json.dumps(spelt(value))}, // was 1" for name, value in fields.items()]
    return "\n".join(["/* ours */ {", *lines, "}"])


class SavedFilesTest(ToolCase):
    def outcome(self, command, data, status=0):
        (self.folder / "in").write_bytes(data)
        result = self.moe_gen(f"{command} in", status, NO_GPU)
        return result.stderr if status else result.stdout

    def assert_alike(self, command, clean, typed, status=0):
        expected = self.outcome(command, clean.encode(), status)
        for data in encodings(typed):
            with self.subTest(data):
                self.assertEqual(self.outcome(command, data, status), expected)

    def assert_refused(self, command, text, cause):
        with self.subTest(text):
            self.assertIn(cause, self.outcome(command, text.encode(), BAD_INPUT))

    def test_specs(self):
        for spec in SPECS:
            self.assert_alike(f"{EXPLAIN} --spec", json.dumps(spec), by_hand(spec))
        self.assert_refused(f"{EXPLAIN} --spec", " \n", "it is empty")

    def test_configs(self):
        config = {"model_type": "mixtral", "num_hidden_layers": 2, "num_local_experts": 8, "num_experts_per_tok": 2}
        self.assert_alike(f"{EXPLAIN} --config", json.dumps(config), by_hand(config | {"limit": float("inf")}))

    def test_mlir(self):
        text = self.moe_gen("emit --model mixtral --stage mlir").stdout
        self.assert_alike(f"{EXPLAIN} --mlir", text, f"// ours\n{text}")

    def test_sweeps(self):
        """A sweep that is read gets as far as looking for a GPU."""
        for sweep in [
            {"version": 1, "models": [" Mixtral ", *SPECS[:2]], "dtypes": ["BFloat16"], "rows": [16.0]},
            {"version": 1, "models": [SPECS[3]], "fields": {"limit": 3}},
        ]:
            self.assert_alike("tune --sweep", json.dumps(sweep), by_hand(sweep), UNAVAILABLE)

    def test_manifests(self):
        """The second entry is wrong, so that nothing is compiled."""
        for data in encodings('# ours\n{"version": 1.0, "spec": {"experts": 8, "top_k": 2,}}\n\n// old\n{}\n'):
            refusal = self.outcome("compile --arch sm_90 --manifest", data, BAD_INPUT)
            self.assertIn("line 5: version is missing", refusal)

    def test_records(self):
        gpu = {"name": "Example", "arch": "sm_90", "multiprocessors": 132}
        winner = {"rows": 1, "schedule": self.moe_gen_json("schedules --experts 8 --top-k 2")[0], "us": 2}
        router = {"gpu": gpu, "spec": {"experts": 8, "top_k": 2}, "winners": [winner]}
        for data in encodings(by_hand({"version": 1, "routers": [router]})):
            self.moe_gen("cache clear --records")
            self.outcome("cache import", data)
            self.assertEqual(self.moe_gen_json("cache list")["records"]["routers"], [router])

    def test_a_records_time_may_be_null_or_nan(self):
        winner = {"rows": 1, "schedule": "warp-rows1-vec1"}
        router = {
            "gpu": {"name": "Example", "arch": "sm_90", "multiprocessors": 132},
            "spec": {"experts": 8, "top_k": 2},
        }
        for time in [None, float("nan")]:
            self.moe_gen("cache clear --records")
            routers = [router | {"winners": [winner | {"us": time}]}]
            self.outcome("cache import", json.dumps({"version": 1, "routers": routers}).encode())
            self.assertEqual(self.moe_gen_json("cache list")["records"]["routers"], [router | {"winners": [winner]}])

    def test_distributions(self):
        clean = "[5, 2.5, 1.5, 1]"
        self.assert_alike(DRAW, clean, '{\n"layers": [[50, 25, 15, 10,]], // ours\n}')
        self.assert_alike(DRAW, clean, f"// from last week\n{clean}")
        self.assert_alike(DRAW, clean, "Last week\n\nexpert;share\n0;0,5\n1;0,25\n;\n2;0,15\n3;0,1\n")

    def test_a_table_that_lost_its_values(self):
        for text in ["expert\n0\n1\n2\n3\n", "expert,share\n0,\n1,\n2,\n3,\n", "1\n2\n3\n4\n"]:
            self.assert_refused(DRAW, text, "could be expert numbers or a distribution")
        self.assert_alike(DRAW, "[0, 1, 2, 3]", "count\n0\n1\n2\n3\n")
        self.assert_alike(DRAW, "[0, 1, 2, 3]", "0.0\n1\n2\n3\n")
        self.assert_refused(DRAW, "layer,a,b,c,d\n0,5,3,1,1\nSource: logs\n", "line 3: 'Source: logs' has no values")
