"""Bad input, and machines that lack something."""

from tool_case import BAD_INPUT, NO_GPU, UNAVAILABLE, ToolCase


class FailuresTest(ToolCase):
    def assert_fails(self, arguments, cause, status=BAD_INPUT, environment=None):
        with self.subTest(arguments):
            self.write("out", "as it was")
            result = self.moe_gen(arguments, status, environment)
            self.assertIn(cause, result.stderr)
            self.assertEqual(result.stdout, "")
            self.assertEqual(self.read("out"), "as it was")

    def test_bad_specs(self):
        self.assert_fails("emit -o out", "say which router")
        self.assert_fails("emit -o out --experts 8", "top_k is required")
        self.assert_fails("emit -o out --model mixtral --top-k 9", "top_k must")
        self.assert_fails("emit -o out --model mixtral --experts eight", "experts must be a whole number")
        self.assert_fails("emit -o out --model mistral", "mixtral")

    def test_a_flag_need_only_suit_the_routers_that_a_command_uses(self):
        dense = "--model deepseek-v4-flash --dense-logits"
        self.assertIn("dense_logits", self.moe_gen(f"emit {dense}").stdout)
        self.assert_fails(f"explain {dense}", "layer 0 (--layer picks one router): dense_logits needs distinct ids")

    def test_image_rows_can_be_added_to_every_router_of_a_model_with_hash_layers(self):
        explained = self.moe_gen("explain --model deepseek-v4-flash --vl-bias token_range").stdout
        self.assertEqual(explained.count("bias_vl in image rows"), 2)

    def test_bad_flags(self):
        self.assert_fails("emot", "did you mean 'emit'")
        for flags, cause in [
            ("--topk 2", "did you mean '--top-k'"),
            ("--no-renormalise", "did you mean '--no-renormalize'"),
            ("--pdl --no-pdl", "--no-pdl excludes --pdl"),
            ("--stage llvm", "--stage"),
            ("--arch sm_75", "sm_80 or later"),
            ("--rows 0", "--rows"),
            ("--schedule fastest", "'fastest'"),
            ("--schedule warp-rows3-vec1", "not legal"),
            ("--spec spec.json", "excludes"),
            ("--name 1st", "kernel name '1st'"),
            ("--stage ptx --launcher", "--launcher"),
        ]:
            self.assert_fails(f"emit -o out --model mixtral {flags}", cause)

    def test_bad_descriptions(self):
        self.write("cut.json", '{"experts": 8,')
        self.write("typo.json", '{"experts": 8, "topk": 2}')
        self.write("config.json", '{"model_type": "unheard_of"}')
        self.assert_fails("emit -o out --spec missing.json", "missing.json")
        self.assert_fails("emit -o out --spec cut.json", "cut.json: not valid JSON")
        self.assert_fails("emit -o out --spec typo.json", "typo.json: unknown field 'topk'")
        self.assert_fails("emit -o out --config config.json", "config.json: model_type 'unheard_of'")
        self.assert_fails("emit -o out --experts 8 --top-k 2 --layer 0", "--layer needs --config or --model")
        self.assert_fails("emit -o missing/out --model mixtral", "missing/out")

    def test_bad_tensors(self):
        self.write_logits("in", [[0, 1, 2, 3]])
        self.write("text", "no tensors here")
        run = "run --device cpu --output out --top-k 2"
        self.assert_fails(f"{run} --experts 4 --input text", "text: not a safetensors file")
        self.assert_fails(f"{run} --experts 8 --input in", "in: tensor 'logits' is f32 [1, 4]")
        self.assert_fails(f"{run} --experts 4 --input in --bias score", "'bias' is missing")
        self.assert_fails(f"{run} --experts 4 --input out", "same file")

    def test_no_output_takes_the_place_of_an_input(self):
        config = '{"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 2, "num_experts_per_tok": 1}'
        for name, text, arguments in [
            ("config.json", config, "emit --config config.json -o config.json"),
            ("config.json", config, "bench --config . --report config.json"),
            ("spec", '{"experts": 2, "top_k": 1}', "tune --spec spec --records spec"),
            ("sweep", '{"version": 1, "models": ["mixtral"]}', "tune --sweep sweep --report sweep"),
            ("spec", '{"experts": 2, "top_k": 1}', "run --spec spec --device cpu --load -o spec"),
            ("both", "", "tune --model mixtral --records both --report both"),
            ("load", "[1, 3]", "run --experts 2 --top-k 1 --device cpu --load --distribution load -o load"),
        ]:
            self.write(name, text)
            self.assert_fails(arguments, "same file")
            self.assertEqual(self.read(name), text)

    def test_a_remedy_fits_the_place_of_the_mistake(self):
        self.write("config.json", '{"model_type": "unheard_of"}')
        self.write("sweep", '{"version": 1, "models": [{"config": "config.json"}]}')
        self.assert_fails("explain --config config.json", "with --like")
        self.assert_fails("tune --sweep sweep", 'with "like"')
        self.assert_fails("emit --model mixtral --schedule fastest", "`moe-gen schedules`")

    def test_no_gpu(self):
        self.write_logits("in", [[0] * 8])
        self.assert_fails("run --model mixtral --input in --output out", "--device emulator", UNAVAILABLE, NO_GPU)
        advice = self.moe_gen("bench --model mixtral", UNAVAILABLE, NO_GPU).stderr
        self.assertRegex(advice, "Install the driver|CUDA_VISIBLE_DEVICES")

    def test_no_nvrtc(self):
        no_nvrtc = {"MOEGEN_NVRTC": "/missing"}
        self.assert_fails("emit -o out --model mixtral --stage ptx", "pip install", UNAVAILABLE, no_nvrtc)
        self.assertIn("__global__", self.moe_gen("emit --model mixtral", environment=no_nvrtc).stdout)
