"""The tool on machines that the stand-in driver plays."""

import json

from tool_case import BUILD, NO_GPU, UNAVAILABLE, ToolCase

DRIVER = {"LD_LIBRARY_PATH": str(BUILD / "stand-in")}
MACHINE = DRIVER | {"MOEGEN_NVRTC": str(BUILD / "stand-in" / "libstand_in_nvrtc.so")}
FLAGS = "--experts 12 --top-k 2"


class DoctorTest(ToolCase):
    def findings(self, environment, status=0, flags=""):
        checks = json.loads(self.moe_gen(f"doctor {flags} --json", status, environment).stdout)
        return {check["check"]: f"{check['status']}: {check['finding']}" for check in checks}

    def test_a_sound_machine(self):
        findings = self.findings(MACHINE)
        self.assertEqual(findings["driver"], "ok: supports CUDA 13.0")
        self.assertEqual(findings["gpu"], "ok: Stand-in GPU, sm_90, 16 multiprocessors")
        self.assertRegex(findings["nvrtc"], "^ok: 13.0 at .*libstand_in_nvrtc.so .* the driver loads its code")
        self.assertRegex(findings["cache"], "^ok: .* holds 0 kernels")
        self.assertRegex(findings["tuning"], "^warning: .*moe-gen tune")
        self.assertFalse(self.cache.exists())

    def test_with_no_gpu_the_rest_is_still_checked(self):
        result = self.moe_gen("doctor", UNAVAILABLE, NO_GPU)
        self.assertRegex(result.stdout, r"driver +failed .*(Install the driver|nvidia-smi)")
        self.assertRegex(result.stdout, r"gpu +skipped .*\nnvrtc +ok .*\ncache +ok ")

    def test_each_fault_has_its_remedy(self):
        for environment, status, check, finding in [
            ({"STAND_IN_DRIVER_VERSION": "11080"}, UNAVAILABLE, "driver", "^failed: .*11.8.*Upgrade the driver"),
            ({"STAND_IN_DRIVER_VERSION": "12040"}, UNAVAILABLE, "nvrtc", "^failed: NVRTC 13.0 .*12.4.*nvrtc-cu12"),
            ({"MOEGEN_NVRTC": "/missing"}, UNAVAILABLE, "nvrtc", "^failed: .*pip install"),
            ({"MOEGEN_CACHE_ONLY": "1"}, UNAVAILABLE, "cache", "^failed: .*moe-gen compile"),
            ({"MOEGEN_CACHE_DIR": "/dev/null/cache"}, 0, "cache", "^warning: .*cannot be written.*MOEGEN_CACHE_DIR"),
            ({"MOEGEN_TUNING": "off"}, 0, "tuning", "^warning: .*Unset MOEGEN_TUNING"),
        ]:
            with self.subTest(environment):
                self.assertRegex(self.findings(MACHINE | environment, status)[check], finding)
        self.cache.mkdir()
        self.cache.chmod(0o777)
        self.assertRegex(self.findings(MACHINE)["cache"], "^warning: anyone can write .*chmod")

    def test_it_names_the_rows_that_are_left_to_tune(self):
        gpu = {"name": "Stand-in GPU", "arch": "sm_90", "multiprocessors": 16}
        for tuned, finding in [
            ([1, 16, 128, 4096], "^warning: .* 512,1024,16384,65536$"),
            ([1024, 16384, 65536], "^ok"),
        ]:
            winners = [{"rows": rows, "schedule": "warp-rows8-vec1"} for rows in tuned]
            router = {"gpu": gpu, "spec": {"experts": 12, "top_k": 2}, "winners": winners}
            self.write("records.json", json.dumps({"version": 1, "routers": [router]}))
            self.moe_gen("cache import records.json")
            self.assertRegex(self.findings(MACHINE, flags=FLAGS)["tuning"], finding)
        self.assertRegex(self.findings(MACHINE)["tuning"], "^ok: this GPU has 7 records of yours")


class OfflineTest(ToolCase):
    def test_compiling_for_a_named_target_never_initialises_cuda(self):
        # NVRTC is the real one here, since it is what would call cuInit.
        watched = DRIVER | {"STAND_IN_REPORT_INIT": "1"}
        self.assertIn("cuInit", self.moe_gen(f"explain {FLAGS}", environment=watched).stderr)
        for command in [f"compile {FLAGS} --arch sm_90", f"emit {FLAGS} --arch sm_90 --stage ptx", "cache list"]:
            self.assertEqual(self.moe_gen(command, environment=watched).stderr, "")

    def test_compile_keeps_the_cache_to_its_limit(self):
        old = self.cache / "cubins" / "old.entry"
        old.parent.mkdir(parents=True)
        old.write_bytes(bytes(1 << 20))
        self.moe_gen(f"compile {FLAGS} --arch sm_90", environment=MACHINE | {"MOEGEN_CACHE_MB": "1"})
        self.assertFalse(old.exists())

    def test_the_log_shows_a_commands_schedule(self):
        log = self.moe_gen(f"emit {FLAGS} --rows 7", environment=MACHINE | {"MOEGEN_LOG": "1"}).stderr
        self.assertRegex(log, r"^moe-gen\[\d+\]: 7 rows: \S+ \(heuristic\)\n$")
