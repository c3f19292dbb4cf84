"""Routers given as an expression or in the dialect."""

import math

from tool_case import BAD_INPUT, ToolCase


class NewRoutersTest(ToolCase):
    def weights_of(self, router):
        self.write_logits("in", [[0.5, -1, 2, 1]])
        self.moe_gen(f"run {router} --device emulator --input in --output out")
        return self.read_tensor("out", "weights")

    def test_an_edited_score_is_what_the_kernel_computes(self):
        printed = self.moe_gen("emit --stage mlir --experts 4 --top-k 2 --score exp(x) --no-renormalize").stdout
        self.write("edited.mlir", printed.replace("math.exp", "math.tanh"))
        for weight, logit in zip(self.weights_of("--mlir edited.mlir"), [2, 1], strict=True):
            self.assertAlmostEqual(weight, math.tanh(logit), places=6)

    def test_flags_override_the_file(self):
        self.moe_gen("emit --stage mlir --model deepseek-v3 -o router.mlir")
        self.assertEqual(
            self.moe_gen("emit --mlir router.mlir --top-k 4").stdout,
            self.moe_gen("emit --model deepseek-v3 --top-k 4").stdout,
        )

    def test_a_bad_expression_is_shown_with_its_column(self):
        result = self.moe_gen("emit --model mixtral --score 1+sin(x)", BAD_INPUT)
        self.assertRegex(result.stderr, r"column 3: unknown name 'sin'.*\n  1\+sin\(x\)\n    \^")

    def test_files_that_hold_no_router_are_bad_input(self):
        router = self.moe_gen("emit --stage mlir --model mixtral").stdout
        files = {
            "garbage": ("\x01\x02 not a router", r"bad\.mlir:1:1"),
            "empty": ("", r"bad\.mlir.*exactly one moe\.router"),
            "cut short": (router[: len(router) // 2], r"bad\.mlir:\d+:\d+"),
            "two routers": (router + router, r"bad\.mlir.*exactly one moe\.router"),
            "bytecode": ("ML\xefR\x01", r"bad\.mlir"),
            "huge": (router + " " * (1 << 20), r"bad\.mlir is past the limit"),
            "too deep": ("module {" * 5000, r"bad\.mlir is past the limit"),
            "deep modules": ("module {" * 1999 + "}" * 1999, r"bad\.mlir"),
            "deep arrays": ("#a = " + "[" * 1999, r"bad\.mlir"),
            "deep negation": ("#a = affine_map<(d) -> (" + "-" * 60000 + "d)>", r"bad\.mlir holds an affine_map"),
            "long sum": ("#a = affine_set<(d) : (" + "d+" * 30000 + "d >= 0)>", r"bad\.mlir holds an affine_set"),
        }
        for what, (text, message) in files.items():
            with self.subTest(what):
                (self.folder / "bad.mlir").write_bytes(text.encode("latin-1"))
                self.assertRegex(self.moe_gen("emit --mlir bad.mlir", BAD_INPUT).stderr, message)
