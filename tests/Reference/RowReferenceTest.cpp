// The references of the norm, the dispatch, the combine and quantising, against values that were worked out by hand.
#include <cmath>

#include "Check/ArgumentTensors.h"
#include "Check/Dice.h"
#include "Common/Assertions.h"
#include "Common/Scenarios.h"
#include "Kinds/Combine/Spec.h"
#include "Kinds/Dispatch/Spec.h"
#include "Kinds/Registry.h"
#include "Support/Json.h"

namespace moegen::test {
namespace {

// Every row starts with its own values, and repeats the last of them.
Tensor matrix(DType dtype, int width, const std::vector<std::vector<double>> &rows) {
  std::vector<double> values;
  for (std::vector<double> row : rows) {
    row.resize(width, row.back());
    values.insert(values.end(), row.begin(), row.end());
  }
  return Tensor::of(dtype, {std::ssize(rows), width}, values);
}

TEST(NormReference, RoundsAsEachStyleSays) {
  // The sum, 1 + 2^-8 + 2^-9, rounds to 1 + 2^-7. With this epsilon the root is 1024, to within 1e-6.
  const Tensors inputs = {{"hidden", matrix(DType::BF16, 8, {{1}})},
                          {"residual", matrix(DType::BF16, 8, {{0x1.8p-8}})},
                          {"norm_weights", Tensor::of(DType::BF16, {8}, std::vector(8, 1.5))}};
  const auto normed = [&](NormStyle style, bool offset = false) {
    const Spec spec = NormSpec{8, DType::BF16, style, 0x1p20, /*add_residual=*/true, offset};
    const Tensors outputs = spec->reference(inputs);
    EXPECT_EQ(outputs.at("new_residual").number(0), 129.0 / 128);
    return outputs.at("normed").number(0) * 1024 * 128;
  };
  EXPECT_EQ(normed(NormStyle::Sglang), 193); // 128.75 * 1.5
  EXPECT_EQ(normed(NormStyle::Vllm), 194);   // 129 * 1.5, to even
  EXPECT_EQ(normed(NormStyle::Transformers), 194);
  EXPECT_EQ(normed(NormStyle::Vllm, /*offset=*/true), 322); // 128.75 * 2.5
}

TEST(CombineReference, SumsTheKeptSlotsAndAddsTheRest) {
  const Spec spec = CombineSpec{
      .hidden_size = 8, .top_k = 4, .scale = 2, .add_shared = true, .gate_shared = true, .add_residual = true};
  const Tensors inputs = {{"expert_outputs", matrix(DType::BF16, 8, {{3}, {kNan}, {-8}})},
                          {"positions", matrix(DType::I32, 4, {{2, -1, 0, 3}})},
                          {"weights", matrix(DType::F32, 4, {{0.25, kNan, 2, kNan}})},
                          {"shared_output", matrix(DType::BF16, 8, {{6}})},
                          {"shared_gate", matrix(DType::BF16, 1, {{0}})},
                          {"residual", matrix(DType::BF16, 8, {{100}})}};
  EXPECT_EQ(spec->reference(inputs).at("combined"), matrix(DType::BF16, 8, {{2 * (-2 + 6) + 3 + 100}}));
}

Tensors quantized(const Quantization &how, const std::vector<double> &row) {
  const Spec spec = DispatchSpec{.hidden_size = 128, .top_k = 1, .quantization = how};
  return spec->reference({{"hidden", matrix(DType::BF16, 128, {row})}, {"positions", matrix(DType::I32, 1, {{0}})}});
}

TEST(QuantizingReference, ScalesTheLargestTo448) {
  const Tensors outputs = quantized({Quantize::Group}, {-896, 35, kNan, 0});
  EXPECT_EQ(outputs.at("scales").number(0), 2);
  EXPECT_EQ(outputs.at("dispatched").bytes.substr(0, 4), std::string("\xfe\x59\x7f\x00", 4)); // -448, 18, NaN, 0
  EXPECT_EQ(quantized({.quantize = Quantize::Group, .power_of_two_scales = true}, {900, 0}).at("scales").number(0), 4);
  EXPECT_EQ(quantized({Quantize::Row}, {kInfinity, 1}).at("dispatched").number(0), 448);
}

TEST(QuantizingReference, HasEachEnginesFloor) {
  const auto scale = [](const Quantization &how) { return quantized(how, {0}).at("scales").number(0); };
  EXPECT_FLOAT_EQ(scale({Quantize::Group}), 1e-10 / 448);
  EXPECT_FLOAT_EQ(scale({Quantize::Group, QuantizeLike::DeepEp}), 1e-4 / 448);
  EXPECT_FLOAT_EQ(scale({Quantize::Row}), 1.0 / 448 / 512);
  EXPECT_EQ(scale({Quantize::Group, QuantizeLike::Vllm, true}), 0x1p-33);
  EXPECT_EQ(scale({Quantize::Group, QuantizeLike::Sglang, true}), 0x1p-42);
}

TEST(RowReferences, AcceptTheirOwnOutputsAndNoneWithAWrongElement) {
  for (const Scenario &scenario : small_scenarios()) {
    const Spec spec = scenario.spec();
    if (spec->spaces().front() != &RowSchedule::space())
      continue;
    SCOPED_TRACE(scenario.name);
    const Tensors hard = sample_inputs(spec, 4, Sample::Hard, 1);
    EXPECT_TRUE(routes_right(spec, hard, spec->reference(hard)));
    // With 12 rows, every element of `scales` belongs to one.
    const Tensors inputs = sample_inputs(spec, 12, Sample::Ordinary, 1);
    const Tensors outputs = spec->reference(inputs);
    for (const auto &[name, tensor] : outputs) {
      for (const std::int64_t index : {std::int64_t{0}, tensor.size() - 1}) {
        Tensors wrong = outputs;
        wrong[name].set(index, tensor.number(index) == 0 ? 1 : tensor.number(index) * 0.8);
        EXPECT_FALSE(routes_right(spec, inputs, wrong)) << name << ' ' << index;
      }
    }
  }
}

TEST(DispatchReference, JudgesNoRowThatIsWrittenTwice) {
  const Spec spec = DispatchSpec{.hidden_size = 8, .top_k = 2};
  const Tensors inputs = {{"hidden", matrix(DType::BF16, 8, {{1}})}, {"positions", matrix(DType::I32, 2, {{1, 1}})}};
  EXPECT_TRUE(refuses("names the row 1 twice", [&] { check_outputs(spec, inputs, spec->reference(inputs)); }));
}

TEST(RowSpecs, AreTimedOnlyWhereTheirTensorsCanBeMadeUp) {
  EXPECT_EQ(typical_rows(CombineSpec{.hidden_size = 7168, .top_k = 8}).back(), 8192);
  EXPECT_EQ(typical_rows(DispatchSpec{.hidden_size = 128, .top_k = 8}).back(), kBuckets.back().typical_rows);
  EXPECT_TRUE(refuses("limit of 2^30", [] {
    sample_inputs(DispatchSpec{.hidden_size = 7168, .top_k = 8}, 65536, Sample::Ordinary, 0);
  }));
}

TEST(RowSpecs, AreRefusedByTheFieldAtFault) {
  const Json norm = {{"kernel", "norm"}, {"hidden_size", 128}};
  const Json dispatch = {{"kernel", "dispatch"}, {"hidden_size", 128}, {"top_k", 2}};
  const Json combine = {{"kernel", "combine"}, {"hidden_size", 128}, {"top_k", 2}};
  const Json activation = {{"kernel", "activation"}, {"width", 12}};
  const std::vector<std::tuple<Json, const char *, const char *>> cases = {
      {norm, R"({"hidden_size": 12})", "hidden_size must be a multiple of 8"},
      {norm, R"({"hidden_size": 32776})", "hidden_size must be from 8 to 32768"},
      {norm, R"({"hidden_dtype": "e4m3"})", "hidden_dtype must be f32, bf16 or f16"},
      {norm, R"({"norm": "none"})", "norm must be vllm, sglang or transformers"},
      {norm, R"({"norm_epsilon": 0})", "norm_epsilon must be at least"},
      {norm, R"({"hidden_size": 136, "quantize": "group"})", "hidden_size must be a multiple of 128"},
      {norm, R"({"quantize": "row", "column_major_scales": true})", "column_major_scales needs quantize to be group"},
      {norm, R"({"power_of_two_scales": true})", "power_of_two_scales needs quantize to be group"},
      {norm, R"({"quantize": "row", "quantize_like": "deepep"})", "quantize_like must be vllm or sglang"},
      {norm, R"({"quantize_like": "sglang"})", "quantize_like needs quantize"},
      {dispatch, R"({"padding": "masked"})", "experts must be from 1"},
      {dispatch, R"({"experts": 8})", "experts needs padding to be masked"},
      {dispatch, R"({"zero_padding": "scales"})", "zero_padding can be scales only if"},
      {combine, R"({"top_k": 129})", "top_k must be from 1 to 128"},
      {combine, R"({"gate_shared": true})", "gate_shared needs add_shared"},
      {combine, R"({"quantize": "group"})", "quantize needs a norm"},
      {activation, R"({"padding": "indexed"})", "width must be a multiple of 8"},
  };
  for (auto [fields, changes, message] : cases) {
    fields.update(parse_json(changes));
    EXPECT_TRUE(refuses(message, [&] { spec_from_json(fields); }));
  }
}

} // namespace
} // namespace moegen::test
