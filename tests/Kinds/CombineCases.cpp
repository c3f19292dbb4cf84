#include "Common/Assertions.h"
#include "Common/KindCases.h"
#include "Kinds/Combine/Spec.h"
#include "Kinds/RowCases.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

std::vector<Scenario> small() {
  const char *one_warp = "row-threads32-vec8-unroll1";
  return {
      {"ByPosition",
       R"({"kernel": "combine", "hidden_size": 264, "top_k": 8, "scale": 2.5})",
       {one_warp, "row-threads32-vec4-unroll4"},
       {15}},
      {.name = "ToTheNextNorm",
       .json = R"({"kernel": "combine", "hidden_size": 640, "top_k": 3, "add_shared": true, "gate_shared": true,
                   "add_residual": true, "norm": "vllm", "quantize": "group", "early_routes": true})",
       .schedules = {one_warp, "row-threads64-vec8-unroll2"},
       .rows = {15},
       .constants = {"positions", "weights"}},
      {"BySlot",
       R"({"kernel": "combine", "hidden_size": 40, "top_k": 6, "hidden_dtype": "f16", "by_slot": true,
           "weighted": false, "add_shared": true, "add_residual": true})",
       {one_warp},
       {15}},
      // Its slots are loaded in three batches.
      {"ManySlots",
       R"({"kernel": "combine", "hidden_size": 16, "top_k": 22, "hidden_dtype": "f32", "weights_dtype": "bf16",
           "by_slot": true, "norm": "sglang", "quantize": "tensor", "pdl": false})",
       {one_warp},
       {7}},
  };
}

std::vector<Scenario> large() {
  return {
      {"DeepSeekV3Combine",
       R"({"kernel": "combine", "hidden_size": 7168, "top_k": 8, "add_shared": true, "add_residual": true,
           "norm": "sglang"})",
       {"row-threads128-vec8-unroll1-spread", "row-threads512-vec8-unroll2-spread", "row-threads256-vec8-unroll2-late"},
       {1, 67}},
      {"MostSlots", R"({"kernel": "combine", "hidden_size": 512, "top_k": 128})", {}, {5}},
      {"CombineByBuckets", R"({"kernel": "combine", "hidden_size": 8, "top_k": 2})", {}, edge_rows()},
  };
}

void expect_scale_is_a_launch_argument(const Plan &plan, const Device &device, std::int64_t rows) {
  CombineSpec spec = *plan.spec().as<CombineSpec>();
  const Tensors inputs = sample_inputs(spec, rows, Sample::Ordinary, 6);
  const DeviceCall call(spec, device, inputs);
  Frame frame = call.frame();
  spec.scale = -0.75;
  frame[plan.signature().at("scale").slot].set(static_cast<float>(spec.scale));
  plan.launch(frame, nullptr);
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

void expect_the_bits_of_two_kernels(const Plan &plan, const Device &device, std::int64_t rows) {
  const auto run = [&](const Spec &spec, const Tensors &inputs) {
    return run_plan(Plan(spec, device, heuristic_schedules(spec, device.target()).front()), device, inputs);
  };
  const CombineSpec &whole = *plan.spec().as<CombineSpec>();
  CombineSpec sum = whole;
  sum.norm = NormStyle::None;
  sum.add_residual = sum.norm_offset = false;
  sum.quantization = {};
  Tensors inputs = sample_inputs(whole, rows, Sample::Hard, 7);
  const Tensors fused = run_plan(plan, device, inputs);
  inputs["hidden"] = run(sum, inputs).at("combined");
  EXPECT_TRUE(same_bits(fused, run(norm_of(whole), inputs)));
}

bool has_norm(const Spec &spec) { return spec.as<CombineSpec>()->norm != NormStyle::None; }

Spec draft(Dice &dice, const Sizes &most) {
  CombineSpec spec = {.top_k = random_size(dice, 16),
                      .hidden_dtype = float_type(dice),
                      .by_slot = dice.chance(0.4),
                      .weighted = dice.chance(0.7),
                      .weights_dtype = float_type(dice),
                      .scale = dice.one_of({1, 2.5}),
                      .add_shared = dice.chance(0.6),
                      .gate_shared = dice.chance(0.3),
                      .add_residual = dice.chance(0.5),
                      .norm = any<NormStyle>(dice),
                      .pdl = dice.chance(0.7)};
  if (spec.norm != NormStyle::None) {
    spec.norm_offset = dice.chance(0.3);
    spec.quantization = random_quantization(dice);
  }
  spec.hidden_size = random_row_width(dice, most.hidden_size, spec.quantization);
  return spec;
}

KindCases cases() {
  return {.kind = "combine",
          .args = args_struct<CombineArgs>(),
          .small = small(),
          .large = large(),
          .promises = {{"TakesItsScaleAtLaunch", expect_scale_is_a_launch_argument},
                       {"GivesTheBitsOfACombineAndANorm", expect_the_bits_of_two_kernels, has_norm}},
          .drafts = {{"combine", draft}}};
}

const Registration registration(cases);

} // namespace
} // namespace moegen::test
