"""The programs that link libmoegen as its users do."""

from tool_case import BUILD, NO_GPU, ToolCase


class ExamplesTest(ToolCase):
    def test_without_a_gpu_they_fail_with_the_librarys_advice(self):
        for name in ["moegen-example-cpp", "moegen-example-c", "moegen-example-distributions"]:
            program = BUILD / "bin" / name
            if not program.exists():
                self.skipTest("the examples were not built, since the CUDA runtime was not found")
            result = self.execute([program], status=1, environment=NO_GPU)
            self.assertRegex(result.stderr, "Install the driver|CUDA_VISIBLE_DEVICES")
