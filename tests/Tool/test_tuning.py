"""Tuning records and compiled kernels, as they pass from one process or machine to another."""

import json

from tool_case import BAD_INPUT, NO_GPU, UNAVAILABLE, ToolCase

# No shipped record is near this shape, and the heuristic never picks these schedules.
SPEC = {"experts": 12, "top_k": 2}
FLAGS = "--experts 12 --top-k 2"
UNUSUAL = "warp-rows8-vec1"
OTHER = "warp-rows16-vec1"
NO_NVRTC = {"MOEGEN_NVRTC": "/missing"}


class RecordsCase(ToolCase):
    def moe_gen(self, arguments, status=0, environment=None):
        return super().moe_gen(arguments, status, NO_GPU | (environment or {}))

    def import_record(self, schedule, spec=SPEC, rows=1, flags=""):
        gpu = {"name": "Example GPU", "arch": "sm_90", "multiprocessors": 132}
        router = {"gpu": gpu, "spec": spec, "winners": [{"rows": rows, "schedule": schedule}]}
        self.write("records.json", json.dumps({"version": 1, "routers": [router]}))
        return self.moe_gen(f"cache import records.json {flags}")

    def choices(self, router=FLAGS):
        return self.moe_gen_json(f"explain {router}")[0]["schedules"]

    def cache_files(self):
        return {path: path.read_bytes() for path in self.cache.rglob("*") if path.is_file()}


class RecordsTest(RecordsCase):
    def test_a_record_of_a_config_serves_flags_with_another_scale(self):
        config = {"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 12, "num_experts_per_tok": 2}
        self.write("config.json", json.dumps(config))
        self.import_record(UNUSUAL, self.moe_gen_json("explain --config config.json --scale 2.5")[0]["spec"])
        first, *others = self.choices(f"{FLAGS} --scale 7")
        self.assertEqual(first["schedule"], UNUSUAL)
        self.assertEqual({choice["source"] for choice in others}, {"heuristic"})
        self.assertIn("your record of this spec on 'Example GPU'", self.moe_gen(f"explain {FLAGS} --scale 7").stdout)

    def test_emit_follows_a_record_to_the_edges_of_its_bucket(self):
        fewest, most = 5, 48
        self.import_record(UNUSUAL, rows=16)
        for rows in [fewest - 1, fewest, most, most + 1]:
            self.assertEqual(UNUSUAL in self.moe_gen(f"emit {FLAGS} --rows {rows}").stdout, fewest <= rows <= most)

    def test_an_illegal_schedule_gives_a_warning_and_the_heuristic(self):
        before = self.choices()
        self.import_record(UNUSUAL)
        (record,) = self.cache_files()
        record.write_text(record.read_text().replace(UNUSUAL, "warp-rows999-vec1"))
        result = self.moe_gen(f"explain {FLAGS} --json")
        self.assertRegex(result.stderr, "warning: .*warp-rows999-vec1")
        self.assertEqual(json.loads(result.stdout)[0]["schedules"], before)

    def test_import_keeps_your_own_unless_told(self):
        self.import_record(UNUSUAL)
        self.assertIn("--replace", self.import_record(OTHER).stderr)
        self.assertEqual(self.choices()[0]["schedule"], UNUSUAL)
        self.import_record(OTHER, flags="--replace")
        self.assertEqual(self.choices()[0]["schedule"], OTHER)

    def test_clear_spares_records_unless_told(self):
        self.import_record(UNUSUAL)
        self.moe_gen("cache clear")
        self.assertIn(UNUSUAL, self.moe_gen("cache list").stdout)
        self.moe_gen("cache clear --records")
        self.assertEqual(self.cache_files(), {})

    def test_tune_checks_its_input_before_it_needs_a_gpu(self):
        self.write("sweep.json", json.dumps({"version": 1, "models": [SPEC]}))
        self.write("bad.json", json.dumps({"version": 1, "model": [SPEC]}))
        for arguments, message in [
            (f"{FLAGS} --rows 1,2", "share one schedule"),
            (f"{FLAGS} --budget 0", "budget"),
            (f"{FLAGS} --sweep sweep.json", "names its own routers"),
            ("--sweep bad.json", "bad.json: unknown field 'model'"),
        ]:
            self.assertIn(message, self.moe_gen(f"tune {arguments}", BAD_INPUT).stderr)
        self.moe_gen("tune --sweep sweep.json", UNAVAILABLE)


class CompileTest(RecordsCase):
    def compile_without_nvrtc(self, arguments):
        return json.loads(self.moe_gen(f"compile {arguments} --json", environment=NO_NVRTC).stdout)

    def compile_one_kernel(self):
        self.write("routers.jsonl", json.dumps({"version": 1, "spec": SPEC, "schedule": UNUSUAL}))
        counts = self.moe_gen_json("compile --manifest routers.jsonl --arch sm_90")
        self.assertEqual(counts, {"compiled": 1, "cached": 0})

    def test_each_architecture_gets_all_that_could_be_chosen_there(self):
        self.import_record(UNUSUAL)
        usual = len({choice["schedule"] for choice in self.choices(f"{FLAGS} --arch sm_80")})
        self.moe_gen(f"compile {FLAGS} --arch sm_80,sm_90")
        archs = sorted(cubin["arch"] for cubin in self.moe_gen_json("cache list")["cubins"])
        self.assertEqual(archs, ["sm_80"] * usual + ["sm_90"] * (usual + 1))

        self.write("routers.jsonl", json.dumps({"version": 1, "spec": SPEC}))
        for routers in [f"{FLAGS} --scale 3", "--manifest routers.jsonl"]:
            counts = self.compile_without_nvrtc(f"{routers} --arch sm_90,sm_80")
            self.assertEqual(counts, {"compiled": 0, "cached": len(archs)})
        self.assertIn("MOEGEN_NVRTC", self.moe_gen(f"compile {FLAGS} --arch sm_89", UNAVAILABLE, NO_NVRTC).stderr)

    def test_an_export_moves_a_cache_and_a_damaged_one_changes_nothing(self):
        self.import_record(UNUSUAL)
        self.compile_one_kernel()
        exported = self.cache_files()
        self.moe_gen("cache export sound")
        self.moe_gen("cache clear --records")

        sound = (self.folder / "sound").read_bytes()
        for damaged in [sound[:-1], sound[:-1] + bytes([sound[-1] ^ 1]), sound[1:], b""]:
            (self.folder / "damaged").write_bytes(damaged)
            self.assertIn("damaged", self.moe_gen("cache import damaged", BAD_INPUT).stderr)
            self.assertEqual(self.cache_files(), {})

        self.moe_gen("cache import sound")
        self.assertEqual(self.cache_files(), exported)
        counts = self.compile_without_nvrtc("--manifest routers.jsonl --arch sm_90")
        self.assertEqual(counts, {"compiled": 0, "cached": 1})

    def test_a_cache_that_cannot_be_written_fails_the_build(self):
        self.cache.write_text("")
        self.assertIn(str(self.cache), self.moe_gen(f"compile {FLAGS} --arch sm_90", BAD_INPUT).stderr)
