"""What `emit` prints."""

import re

from tool_case import BUILD, ToolCase


class EmitTest(ToolCase):
    def test_each_stage(self):
        self.assertIn('moe.router "mine"', self.moe_gen("emit --model mixtral --stage mlir --name mine").stdout)
        self.assertIn(" void mine(", self.moe_gen("emit --model mixtral --stage cuda --name mine").stdout)
        self.assertIn(".target sm_89", self.moe_gen("emit --model mixtral --stage ptx --arch sm_89").stdout)
        self.moe_gen("emit --model mixtral --stage cubin -o kernel")
        self.assertEqual((self.folder / "kernel").read_bytes()[:4], b"\x7fELF")

    def test_a_replaced_file_keeps_its_permissions(self):
        self.write("out", "old")
        (self.folder / "out").chmod(0o600)
        self.moe_gen("emit --model mixtral -o out")
        self.assertEqual((self.folder / "out").stat().st_mode & 0o777, 0o600)

    def test_standard_output_can_be_named_and_lead_to_a_log(self):
        script = '{ echo earlier; "$0" emit --model mixtral -o /dev/stdout; echo later; } >log'
        self.execute(["sh", "-c", script, BUILD / "bin" / "moe-gen"])
        self.assertEqual(self.read("log"), f"earlier\n{self.moe_gen('emit --model mixtral').stdout}later\n")

    def test_rows_pick_the_kernel_that_explain_lists(self):
        buckets = re.findall(r"(\d+) (?:to \d+|or more) rows +(\S+)", self.moe_gen("explain --model afmoe").stdout)
        self.assertGreater(len(buckets), 1)
        for rows, schedule in buckets:
            by_rows = self.moe_gen(f"emit --model afmoe --rows {rows}").stdout
            self.assertEqual(by_rows, self.moe_gen(f"emit --model afmoe --schedule {schedule}").stdout)

    def test_the_command_in_the_banner_gives_the_same_source(self):
        for flags, factors in [
            ("--model deepseek-v3 --guard count --no-pdl --logits-dtype bf16 --rows 5000", "scale = 2.5 "),
            ("--model mixtral --shared-experts 1 --shared-weight 0.1 --name mine --launcher", "shared_weight = 0.1 "),
            ("--model afmoe --hidden-size 64 --sort blocks --rows 16 --name mine --launcher", "scale = 2.826 "),
            ("--kernel activation --formula clamped_silu --width 8 --limit 3", "limit = 3,"),
        ]:
            with self.subTest(flags):
                source = self.moe_gen(f"emit {flags}").stdout
                command = source.partition("moe-gen ")[2].partition("\n//\n")[0].replace("//", "")
                self.assertIn(factors, source.splitlines()[0])
                self.assertEqual(self.moe_gen(command).stdout, source)
