#include <cmath>

#include "Common/Assertions.h"
#include "Common/KindCases.h"
#include "Kinds/Dispatch/Spec.h"
#include "Kinds/RowCases.h"
#include "Kinds/Rows/Reference.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

std::vector<Scenario> small() {
  const char *one_warp = "row-threads32-vec8-unroll1";
  return {
      {"Copy",
       R"({"kernel": "dispatch", "hidden_size": 264, "top_k": 3})",
       {one_warp, "row-threads32-vec4-unroll4"},
       {15}},
      {"CopyInF32",
       R"({"kernel": "dispatch", "hidden_size": 8, "top_k": 2, "hidden_dtype": "f32", "padding": "indexed"})",
       {one_warp},
       {15}},
      // Under the last schedule, a scale's 8 threads take two turns at the slots.
      {"ForDeepGemm",
       R"({"kernel": "dispatch", "hidden_size": 384, "top_k": 10, "padding": "indexed", "quantize": "group",
           "column_major_scales": true})",
       {one_warp, "row-threads64-vec4-unroll2", "row-threads32-vec16-unroll1"},
       {15}},
      {"ForMaskedGemm",
       R"({"kernel": "dispatch", "hidden_size": 256, "top_k": 2, "padding": "masked", "experts": 5,
           "zero_padding": "scales", "quantize": "group", "quantize_like": "deepep", "column_major_scales": true})",
       {one_warp},
       {15}},
      {"PowersOfTwo",
       R"({"kernel": "dispatch", "hidden_size": 256, "top_k": 1, "hidden_dtype": "f16", "padding": "indexed",
           "zero_padding": "none", "quantize": "group", "power_of_two_scales": true})",
       {one_warp},
       {15}},
      {"ByRow",
       R"({"kernel": "dispatch", "hidden_size": 520, "top_k": 40, "padding": "masked", "experts": 2, "quantize": "row",
           "quantize_like": "sglang"})",
       {"row-threads64-vec8-unroll2"},
       {5}},
      {"ByNarrowRow",
       R"({"kernel": "dispatch", "hidden_size": 16, "top_k": 5, "quantize": "row", "pdl": false})",
       {one_warp},
       {15}},
      {"ByTensor",
       R"({"kernel": "dispatch", "hidden_size": 512, "top_k": 1, "quantize": "tensor"})",
       {"row-threads32-vec16-unroll1"},
       {15}},
  };
}

std::vector<Scenario> large() {
  return {
      {"DeepSeekV3Dispatch",
       R"({"kernel": "dispatch", "hidden_size": 7168, "top_k": 8, "padding": "indexed", "quantize": "group"})",
       {"row-threads128-vec8-unroll1-spread", "row-threads256-vec16-unroll2-late"},
       {1, 19}},
      {"DispatchByBuckets", R"({"kernel": "dispatch", "hidden_size": 8, "top_k": 2})", {}, edge_rows()},
  };
}

Quantization quantization_of(const Spec &spec) { return spec.as<DispatchSpec>()->quantization; }

// With a scale of 1 the reference allows only one result.
void expect_every_value_is_rounded_to_nearest(const Plan &plan, const Device &device, std::int64_t /*rows*/) {
  const DispatchSpec &spec = *plan.spec().as<DispatchSpec>();
  Tensors inputs = sample_inputs(spec, (1 << 16) / spec.hidden_size, Sample::Ordinary, 8);
  std::string &bytes = inputs.at("hidden").bytes;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<char>(i / 2 >> i % 2 * 8);
  inputs.at("tensor_scale").set(0, 1);
  EXPECT_TRUE(routes_right(spec, inputs, run_plan(plan, device, inputs)));
}

// The reference allows either side of a tie. vLLM divides by a row's scale, and multiplies by the inverse of a group's.
void expect_rounded_quotients(const Plan &plan, const Device &device, std::int64_t rows) {
  const DispatchSpec &spec = *plan.spec().as<DispatchSpec>();
  const Tensors inputs = sample_inputs(spec, rows, Sample::Hard, 9);
  const Tensors outputs = run_plan(plan, device, inputs);
  const ResultMatrix matrix = DispatchDefinition(spec).matrix();
  const Tensor &scales = outputs.at("scales");
  Tensor expected = outputs.at("dispatched");
  for (std::int64_t slot = 0; slot < rows * spec.top_k; ++slot) {
    const std::int64_t position = inputs.at("positions").integer(slot);
    for (int column = 0; position >= 0 && position < expected.shape[0] && column < spec.hidden_size; ++column) {
      const auto scale = static_cast<float>(
          scales.number(scale_index(matrix, scales, position, column * matrix.scale_count() / matrix.width)));
      const auto value = static_cast<float>(inputs.at("hidden").number(slot / spec.top_k * spec.hidden_size + column));
      if (!std::isnan(value))
        expected.set(position * spec.hidden_size + column,
                     spec.quantization.quantize == Quantize::Row ? value / scale : value * (1 / scale));
    }
  }
  EXPECT_TRUE(same_bits({{"dispatched", outputs.at("dispatched")}}, {{"dispatched", expected}}));
}

bool divides(const Spec &spec) {
  const Quantization how = quantization_of(spec);
  return how.quantize_like == QuantizeLike::Vllm && (how.quantize == Quantize::Group || how.quantize == Quantize::Row);
}

Spec draft(Dice &dice, const Sizes &most) {
  const Quantization quantization = random_quantization(dice);
  const auto padding = any<Padding>(dice);
  return DispatchSpec{.hidden_size = random_row_width(dice, most.hidden_size, quantization),
                      .top_k = random_size(dice, 16),
                      .hidden_dtype = float_type(dice),
                      .padding = padding,
                      .experts = padding == Padding::Masked ? random_size(dice, 16) : 0,
                      .zero_padding = any<ZeroPadding>(dice),
                      .pdl = dice.chance(0.7),
                      .quantization = quantization};
}

KindCases cases() {
  return {.kind = "dispatch",
          .args = args_struct<DispatchArgs>(),
          .small = small(),
          .large = large(),
          .promises = {{"RoundsEveryValueToNearest", expect_every_value_is_rounded_to_nearest,
                        [](const Spec &spec) { return quantization_of(spec).quantize == Quantize::Tensor; }},
                       {"DividesAsVllmDoes", expect_rounded_quotients, divides}},
          .drafts = {{"dispatch", draft}}};
}

const Registration registration(cases);

} // namespace
} // namespace moegen::test
