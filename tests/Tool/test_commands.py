"""Each command, given what it expects."""

import json
import math
import re

from tool_case import BAD_INPUT, NO_GPU, ToolCase


class CommandsTest(ToolCase):
    def test_every_help_has_an_example(self):
        commands, visited = [""], []
        while commands:
            command = commands.pop()
            text = self.moe_gen(f"{command} --help").stdout
            self.assertRegex(text, rf"Example:\s+.*moe-gen{command}\b")
            listed = text.partition("Subcommands:")[2].partition("Example:")[0]
            commands += [f"{command} {name}" for name in re.findall(r"^  (\w+)", listed, re.MULTILINE)]
            visited.append(command)
        self.assertIn(" cache clear", visited)

    def test_explain_puts_no_plural_after_a_count_of_one(self):
        for flags in (
            "--experts 1 --top-k 1 --sort blocks",
            "--experts 8 --top-k 1 --groups 2 --groups-kept 1 --group-top 1",
            "--experts 8 --top-k 1 --select replay",
            "--experts 8 --top-k 1 --drop position --expert-capacity 1",
            "--kernel balance --experts 8 --top-k 1 --count-best",
            "--kernel combine --hidden-size 8 --top-k 1",
            "--kernel dispatch --hidden-size 8 --top-k 1",
        ):
            with self.subTest(flags):
                steps = self.moe_gen(f"explain {flags}").stdout.partition("Arguments")[0]
                self.assertRegex(steps, r"\b1 (\w+ )?(slot|key|logit|row|position)\b")
                self.assertNotRegex(steps, r"\b1 (\w+ )?(expert|id|key|logit|position|row|sequence|slot)s\b")

    def test_explain_gives_layers_and_lets_flags_override(self):
        (router,) = self.moe_gen_json("explain --model deepseek-v3 --top-k 4 --no-pdl")
        self.assertEqual(router["layers"], list(range(3, 61)))
        expected = {"experts": 256, "top_k": 4, "groups_kept": 4, "scale": 2.5, "pdl": False}
        self.assertEqual({field: router["spec"][field] for field in expected}, expected)
        self.assertIn("Router of layers 3-60", self.moe_gen("explain --model deepseek-v3").stdout)

    def test_notes_stay_out_of_the_results(self):
        result = self.moe_gen("explain --model deepseek-v4-flash --json")
        self.assertEqual(json.loads(result.stdout)[0]["layers"][0], 3)
        self.assertIn("hash layers", result.stderr)

    def test_a_disputed_key_is_refused_unless_its_field_is_given(self):
        keys = {"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 8, "num_experts_per_tok": 2}
        self.write("config.json", json.dumps(keys | {"norm_topk_prob": False}))
        self.assertRegex(self.moe_gen("explain --config .", BAD_INPUT).stderr, "norm_topk_prob.*with --renormalize")
        self.assertEqual(self.moe_gen("explain --config . --no-renormalize").stderr, "")

    def test_like_reads_a_config_by_another_types_rules(self):
        keys = {"model_type": "brand_new", "num_hidden_layers": 1, "num_local_experts": 8, "num_experts_per_tok": 2}
        self.write("config.json", json.dumps(keys))
        self.assertIn("with --like", self.moe_gen("explain --config .", BAD_INPUT).stderr)
        (router,) = self.moe_gen_json("explain --config . --like minimax_m2")
        self.assertEqual((router["spec"]["score"], router["spec"]["bias"]), ("sigmoid", "score"))

    def test_a_saved_spec_holds_only_what_was_chosen(self):
        (router,) = self.moe_gen_json("explain --experts 8 --top-k 2 --groups 4 --groups-kept 1")
        self.assertEqual((router["spec"]["group_top"], router["resolved"]["group_top"]), (None, 1))
        self.write("spec.json", json.dumps(router["spec"]))
        (router,) = self.moe_gen_json("explain --spec spec.json --bias score")
        self.assertEqual((router["resolved"]["group_top"], router["resolved"]["groups_kept"]), (2, 1))

    def test_a_gate_or_a_sort_takes_over_a_routers_dtypes_and_switches(self):
        gate = {"logits_dtype": "bf16", "constant_tables": True, "pdl": False}
        sort = {"ids_dtype": "i64", "weights_dtype": "f16", "pdl": False}
        self.write("spec.json", json.dumps({"experts": 8, "top_k": 2} | gate | sort))
        for flags, expected in [("--kernel gate --hidden-size 64", gate), ("--kernel sort", sort)]:
            (kernel,) = self.moe_gen_json(f"explain --spec spec.json {flags}")
            self.assertEqual({field: kernel["spec"][field] for field in expected}, expected)

    def test_a_sort_does_not_guess_the_physical_ids_of_a_remap(self):
        self.write("spec.json", json.dumps({"experts": 8, "top_k": 2, "remap": "replicas"}))
        self.assertIn("experts", self.moe_gen("explain --spec spec.json --kernel sort", BAD_INPUT).stderr)
        (kernel,) = self.moe_gen_json("explain --spec spec.json --kernel sort --experts 12")
        self.assertEqual(kernel["spec"]["experts"], 12)

    def test_the_defaults_that_mlir_spells_out_follow_flags(self):
        self.moe_gen("emit --experts 8 --top-k 2 --shared-experts 1 --stage mlir -o router.mlir")
        (router,) = self.moe_gen_json("explain --mlir router.mlir --experts 16 --groups 4")
        self.assertEqual((router["resolved"]["shared_id"], router["resolved"]["groups_kept"]), (16, 4))

    def test_layer_picks_one_router(self):
        (router,) = self.moe_gen_json("explain --model deepseek-v4-flash --layer 1")
        self.assertEqual((router["layers"], router["spec"]["select"]), ([0, 1, 2], "table"))

    def test_every_way_to_give_a_router_gives_the_same_kernel(self):
        config = {"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 8, "num_experts_per_tok": 2}
        self.write("config.json", json.dumps(config))
        self.write("spec.json", json.dumps(self.moe_gen_json("explain --model mixtral")[0]["spec"]))
        expected = self.moe_gen("emit --model mixtral").stdout
        for source in ["--config config.json", "--spec spec.json", "--experts 8 --top-k 2"]:
            self.assertEqual(self.moe_gen(f"emit {source}").stdout, expected, source)

    def test_models_can_all_be_given_by_name(self):
        models = self.moe_gen_json("models")["models"]
        table = self.moe_gen("models").stdout
        self.assertIn("deepseek-v3", table)
        for model in models:
            self.assertIn(model["name"], table)
            self.assertEqual(self.moe_gen_json(f"explain --model {model['name']}")[0]["spec"], model["spec"])

    def test_schedules_can_be_given_back(self):
        names = self.moe_gen("schedules --model mixtral").stdout.splitlines()
        self.assertEqual(names, self.moe_gen_json("schedules --model mixtral"))
        self.assertIn(names[-1], self.moe_gen(f"emit --model mixtral --schedule {names[-1]}").stdout)

    def test_run_gives_a_known_answer(self):
        self.write_logits("in", [[math.log(odds) for odds in row] for row in [(1, 6, 1, 2), (3, 1, 3, 1)]])
        for device in ["cpu", "emulator"]:
            with self.subTest(device):
                self.moe_gen(f"run --experts 4 --top-k 2 --scale 2 --input in --output {device} --device {device}")
                self.assertEqual(self.read_tensor(device, "ids"), [1, 3, 0, 2])
                for weight, expected in zip(self.read_tensor(device, "weights"), [1.5, 0.5, 1, 1], strict=True):
                    self.assertAlmostEqual(weight, expected, delta=2e-5 * expected)

    def test_verify_falls_back_on_the_emulator(self):
        result = self.moe_gen("verify --model mixtral --rows 9 --json", environment=NO_GPU)
        report = json.loads(result.stdout)
        self.assertEqual((report["device"], report["passed"]), ("emulator", True))
        self.assertEqual({entry["rows"] for entry in report["results"]}, {18})
        self.assertIn("using the emulator", result.stderr)

    def test_cache_is_found_listed_and_cleared(self):
        self.assertEqual(self.moe_gen("cache path").stdout, f"{self.cache}\n")
        self.assertIn("removed 0", self.moe_gen("cache clear").stderr)
        entry = self.cache / "cubins" / "damaged.entry"
        entry.parent.mkdir(parents=True)
        entry.write_text("junk")
        self.assertEqual(self.moe_gen_json("cache list")["cubins"], [])
        self.assertIn("removed 1", self.moe_gen("cache clear").stderr)
        self.assertFalse(entry.exists())
