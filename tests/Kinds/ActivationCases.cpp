#include "Common/Assertions.h"
#include "Common/KindCases.h"
#include "Kinds/Activation/Spec.h"
#include "Kinds/RowCases.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

std::vector<Scenario> small() {
  const char *scalar = "act-threads128-vec1-unroll1-blocks1024";
  const char *pairs = "act-threads256-vec2-unroll4-blocks1024";
  const char *widest = "act-threads128-vec8-unroll2-blocks4096";
  const std::vector<std::int64_t> rows = {19}; // enough for each kind of hard row
  return {
      {"Silu", R"({"kernel": "activation", "width": 200})", {widest, scalar}, {9, 19}},
      {"Gelu",
       R"({"kernel": "activation", "formula": "gelu_and_mul", "width": 68, "dtype": "f32"})",
       {"act-threads512-vec4-unroll1-blocks1024"},
       rows},
      {"GeluByTanh",
       R"({"kernel": "activation", "formula": "gelu_tanh_and_mul", "width": 66, "dtype": "f32"})",
       {pairs},
       rows},
      {"Relu2", R"({"kernel": "activation", "formula": "relu2", "width": 67, "dtype": "f16"})", {scalar}, rows},
      {"ClampedSilu",
       R"({"kernel": "activation", "formula": "clamped_silu", "width": 67, "dtype": "f32", "limit": 2.5,
                          "alpha": 1.25, "beta": -0.5})",
       {scalar},
       rows},
      {"Swigluoai", R"({"kernel": "activation", "formula": "swigluoai", "width": 72})", {widest, scalar}, rows},
      {"SwigluoaiInHalves",
       R"({"kernel": "activation", "formula": "swigluoai_uninterleave", "width": 70, "dtype": "f16"})",
       {pairs},
       rows},
      {"Swiglustep", R"({"kernel": "activation", "formula": "swiglustep", "width": 64, "pdl": false})", {widest}, rows},
      {"Situ", R"({"kernel": "activation", "formula": "situ", "width": 62, "dtype": "f32"})", {pairs}, rows},
      {"QuantizedAsVllmDoes",
       R"({"kernel": "activation", "width": 384, "round_factors": true, "quantize": "group", "padding": "indexed",
           "quantize_like": "vllm_triton", "power_of_two_scales": true, "column_major_scales": true})",
       {"row-threads64-vec8-unroll1+grid-warps4096", "row-threads32-vec4-unroll2+grid-warps8192",
        "row-threads512-vec4-unroll1-late+grid-warps4096"},
       rows},
      {"MaskedAndQuantized",
       R"({"kernel": "activation", "formula": "swigluoai", "width": 128, "padding": "masked", "experts": 3,
           "quantize": "group", "quantize_like": "sglang", "column_major_scales": true})",
       {"row-threads32-vec16-unroll1+grid-warps4096", "row-threads128-vec8-unroll1+grid-warps4096"},
       {19, 24}},
      {"QuantizedByRow",
       R"({"kernel": "activation", "formula": "gelu_and_mul", "width": 264, "dtype": "f16", "quantize": "row"})",
       {"row-threads64-vec8-unroll1+grid-warps4096"},
       rows},
      {"QuantizedByTensor",
       R"({"kernel": "activation", "formula": "relu2", "width": 40, "dtype": "f32", "quantize": "tensor"})",
       {"row-threads32-vec8-unroll1+grid-warps4096"},
       rows},
      {"RoundedFactors",
       R"({"kernel": "activation", "formula": "situ", "width": 72, "round_factors": true})",
       {"row-threads32-vec8-unroll1+grid-warps4096"},
       rows},
      // At 4300 rows, some crews take a second turn.
      {"ManyIndexedRows",
       R"({"kernel": "activation", "width": 8, "padding": "indexed"})",
       {"row-threads32-vec8-unroll1+grid-warps4096", "row-threads128-vec8-unroll1+grid-warps4096"},
       {4300},
       0},
  };
}

std::vector<Scenario> large() {
  const std::vector<const char *> acts = {"act-threads256-vec8-unroll2-blocks4096",
                                          "act-threads128-vec2-unroll1-blocks1024"};
  return {
      // At 2049 rows, blocks take several turns under the second schedule.
      {"LongSilu", R"({"kernel": "activation", "width": 768})", acts, {8, 2049}},
      {"SiluByBuckets", R"({"kernel": "activation", "width": 24})", {}, edge_rows()},
      {"LongQuantized", R"({"kernel": "activation", "width": 768, "quantize": "group"})", {}, {8, 2049}},
      // Each crew looks at its turns more than once.
      {"LongIndexed",
       R"({"kernel": "activation", "width": 8, "padding": "indexed", "quantize": "row"})",
       {"row-threads32-vec8-unroll1+grid-warps4096"},
       {140000}},
      {"LongMasked",
       R"({"kernel": "activation", "width": 256, "padding": "masked", "experts": 32, "quantize": "row"})",
       {"row-threads64-vec4-unroll1+grid-warps4096"},
       {4096}},
  };
}

void expect_valid_rows_is_clamped(const Plan &plan, const Device &device, std::int64_t rows) {
  Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Ordinary, 9);
  for (const double valid_rows : {-0x1p31, 0.0, 1.0, static_cast<double>(rows + 1), 0x1p31 - 1}) {
    inputs["valid_rows"] = Tensor::of(DType::I32, {1}, {valid_rows});
    EXPECT_TRUE(routes_right(plan.spec(), inputs, run_plan(plan, device, inputs))) << "valid_rows " << valid_rows;
  }
}

void expect_constants_are_launch_arguments(const Plan &plan, const Device &device, std::int64_t rows) {
  ActivationSpec spec = *plan.spec().as<ActivationSpec>();
  const Tensors inputs = sample_inputs(spec, rows, Sample::Hard, 10);
  const DeviceCall call(spec, device, inputs);
  Frame frame = call.frame();
  float value = 0;
  for (const Constant &constant : every_constant()) {
    if (!takes(spec.formula, constant))
      continue;
    value += 0.75;
    spec.*constant.in_spec = value;
    frame[plan.signature().at(constant.name).slot].set(value);
  }
  plan.launch(frame, nullptr);
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

Spec draft(Dice &dice, const Sizes &most) {
  ActivationSpec spec = {any<Formula>(dice), random_size(dice, most.width), float_type(dice), dice.chance(0.7)};
  for (const Constant &constant : every_constant())
    if (takes(spec.formula, constant) && dice.chance(0.5))
      spec.*constant.in_spec = dice.one_of({0.5, 1.702, 7, 25});
  return spec;
}

Spec draft_by_rows(Dice &dice, const Sizes &most) {
  ActivationSpec spec = *draft(dice, most).as<ActivationSpec>();
  spec.round_factors = dice.chance(0.3);
  spec.padding = any<Padding>(dice);
  spec.experts = spec.padding == Padding::Masked ? random_size(dice, 16) : 0;
  spec.quantization = random_quantization(dice);
  spec.width = random_row_width(dice, most.width, spec.quantization);
  return spec;
}

KindCases cases() {
  return {.kind = "activation",
          .args = args_struct<ActivationArgs>(),
          .small = small(),
          .large = large(),
          .promises = {{"ClampsValidRows", expect_valid_rows_is_clamped},
                       {"TakesItsConstantsAtLaunch", expect_constants_are_launch_arguments}},
          .drafts = {{"activation", draft}, {"activation+rows", draft_by_rows}}};
}

const Registration registration(cases);

} // namespace
} // namespace moegen::test
