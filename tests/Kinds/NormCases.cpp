#include "Common/Assertions.h"
#include "Common/KindCases.h"
#include "Kinds/Norm/Spec.h"
#include "Kinds/RowCases.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

std::vector<Scenario> small() {
  const char *one_warp = "row-threads32-vec8-unroll1";
  return {
      // One block with spare lanes, one warp that holds the row, and a cluster.
      {.name = "LikeVllm",
       .json = R"({"kernel": "norm", "hidden_size": 600, "add_residual": true, "constant_tables": true})",
       .schedules = {"row-threads128-vec8-unroll1", "row-threads32-vec8-unroll4", one_warp},
       .rows = {15},
       .constants = {"norm_weights"}},
      {"LikeSglang",
       R"({"kernel": "norm", "hidden_size": 1280, "norm": "sglang", "add_residual": true, "quantize": "group",
           "quantize_like": "sglang", "column_major_scales": true})",
       {"row-threads128-vec8-unroll2"},
       {15}},
      {"LikeTransformers",
       R"({"kernel": "norm", "hidden_size": 264, "hidden_dtype": "f16", "norm": "transformers", "add_residual": true,
           "quantize": "row"})",
       {"row-threads64-vec8-unroll1"},
       {15}},
      {"LikeGemma",
       R"({"kernel": "norm", "hidden_size": 8, "hidden_dtype": "f32", "norm_offset": true, "norm_epsilon": 1e-20,
           "quantize": "tensor", "pdl": false})",
       {one_warp},
       {15}},
  };
}

std::vector<Scenario> large() {
  return {
      {"DeepSeekV3Norm",
       R"({"kernel": "norm", "hidden_size": 7168, "add_residual": true, "quantize": "group"})",
       {"row-threads256-vec8-unroll4-spread", "row-threads128-vec8-unroll1", "row-threads256-vec8-unroll2"},
       {1, 131}},
      {"Widest", R"({"kernel": "norm", "hidden_size": 32768, "quantize": "row"})", {}, {3}},
      {"NormByBuckets", R"({"kernel": "norm", "hidden_size": 8})", {}, edge_rows()},
  };
}

void expect_epsilon_is_a_launch_argument(const Plan &plan, const Device &device, std::int64_t rows) {
  NormSpec spec = *plan.spec().as<NormSpec>();
  const Tensors inputs = sample_inputs(spec, rows, Sample::Ordinary, 5);
  const DeviceCall call(spec, device, inputs);
  Frame frame = call.frame();
  frame[plan.signature().at("norm_epsilon").slot].set(2.0F);
  plan.launch(frame, nullptr);
  EXPECT_FALSE(routes_right(spec, inputs, call.outputs()));
  spec.norm_epsilon = 2;
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

Spec draft(Dice &dice, const Sizes &most) {
  const Quantization quantization = random_quantization(dice);
  return NormSpec{.hidden_size = random_row_width(dice, most.hidden_size, quantization),
                  .hidden_dtype = float_type(dice),
                  .norm = any<NormStyle>(dice),
                  .norm_epsilon = dice.one_of({1e-6, 1e-5, 0.5}),
                  .add_residual = dice.chance(0.6),
                  .norm_offset = dice.chance(0.3),
                  .pdl = dice.chance(0.7),
                  .quantization = quantization};
}

KindCases cases() {
  return {.kind = "norm",
          .args = args_struct<NormArgs>(),
          .small = small(),
          .large = large(),
          .promises = {{"TakesItsEpsilonAtLaunch", expect_epsilon_is_a_launch_argument}},
          .drafts = {{"norm", draft}}};
}

const Registration registration(cases);

} // namespace
} // namespace moegen::test
