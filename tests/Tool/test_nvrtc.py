"""Which NVRTC is used, and for which target. The machine's own serves where the stand-in will not do."""

import json

from test_doctor import DRIVER, MACHINE
from tool_case import BUILD, UNAVAILABLE, ToolCase

TOOLKIT = BUILD / "stand-in" / "toolkit"
SEARCH = DRIVER | {"MOEGEN_NVRTC": ""}
LOADED = SEARCH | {"LD_PRELOAD": str(TOOLKIT / "lib" / "libnvrtc.so.13")}
FIRST_FOUND = SEARCH | {"CUDA_HOME": str(TOOLKIT)}


class NvrtcTest(ToolCase):
    def setUp(self):
        super().setUp()
        self.write("one", json.dumps({"version": 1, "spec": {"experts": 6, "top_k": 2}, "schedule": "warp-rows8-vec1"}))

    def chosen(self, environment, status=0):
        checks = json.loads(self.moe_gen("doctor --json", status, environment).stdout)
        return next(check["finding"] for check in checks if check["check"] == "nvrtc")

    def compile(self, arch, archs, status=0):
        environment = MACHINE | {"STAND_IN_NVRTC_ARCHS": archs}
        return self.moe_gen(f"compile --manifest one --arch {arch} --json", status, environment)

    def cached_archs(self):
        return sorted(cubin["arch"] for cubin in self.moe_gen_json("cache list")["cubins"])

    def test_the_one_that_is_loaded_goes_first_unless_another_is_named(self):
        self.assertNotIn("stand-in", self.chosen(SEARCH))
        self.assertIn(str(TOOLKIT), self.chosen(LOADED))
        self.assertIn("libstand_in_nvrtc.so", self.chosen(LOADED | MACHINE))

    def test_one_that_lacks_the_target_is_skipped(self):
        for environment in [FIRST_FOUND, LOADED]:
            self.assertIn(str(TOOLKIT), self.chosen(environment))
            self.assertNotIn(str(TOOLKIT), self.chosen(environment | {"STAND_IN_NVRTC_ARCHS": "80"}))

    def test_one_with_the_target_beats_an_earlier_minor_version(self):
        self.moe_gen("compile --manifest one --arch sm_89", environment=LOADED | {"STAND_IN_NVRTC_ARCHS": "80 86"})
        self.assertEqual(self.cached_archs(), ["sm_89"])

    def test_a_named_one_is_never_passed_over(self):
        finding = self.chosen(MACHINE | {"STAND_IN_NVRTC_ARCHS": "80 100"}, UNAVAILABLE)
        self.assertIn("NVRTC 13.0 cannot compile for sm_90. No other is tried", finding)

    def test_an_earlier_minor_version_is_compiled_once_and_gives_way_to_the_target(self):
        for compiled in [1, 0]:
            result = self.compile("sm_89", "80 86 90")
            self.assertEqual(json.loads(result.stdout), {"compiled": compiled, "cached": 1 - compiled})
            self.assertIn("lacks sm_89, so kernels are compiled for sm_86", result.stderr)
        self.compile("sm_89", "80 86 89")
        self.assertEqual(self.cached_archs(), ["sm_86", "sm_89"])

    def test_only_code_that_runs_on_the_target_stands_in_for_it(self):
        self.compile("sm_103", "90 100 101 120")
        self.assertEqual(self.cached_archs(), ["sm_100"])
        self.assertIn("cannot compile for sm_120", self.compile("sm_120", "100 121", UNAVAILABLE).stderr)

    def test_the_real_one_compiles_for_a_gpu_that_came_after_it(self):
        ptx = self.moe_gen("emit --experts 6 --top-k 2 --stage ptx --arch sm_109").stdout
        self.assertRegex(ptx, r"\.target sm_10[0-8]")
