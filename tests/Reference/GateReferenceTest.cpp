#include <cmath>

#include "Check/ArgumentTensors.h"
#include "Common/Assertions.h"
#include "Kinds/Router/Chain.h"

namespace moegen::test {
namespace {

// One row and two experts. The second's products cancel, and their magnitudes add up to 16.
class GateReference : public testing::Test {
protected:
  [[nodiscard]] std::string fault(const std::vector<double> &logits) const {
    return check_outputs(spec, inputs, {{"gate_logits", Tensor::of(spec.logits_dtype, {1, 2}, logits)}})
        .fault.value_or("");
  }

  GateSpec spec = {.experts = 2, .hidden_size = 8, .gate_dtype = DType::F32};
  Tensors inputs = {
      {"hidden", Tensor::of(DType::BF16, {1, 8}, {1, 2, 3, 4, 0, 0, 0, -8})},
      {"gate_weights", Tensor::of(DType::F32, {2, 8}, {1 + 0x1p-10, 1, 1, 0, 9, 9, 9, 0, 0, 0, 0, 2, 0, 0, 0, 1})}};
};

TEST_F(GateReference, GivesAKnownAnswer) {
  EXPECT_EQ(Spec(spec)->reference(inputs).at("gate_logits"), Tensor::of(DType::F32, {1, 2}, {6 + 0x1p-10, 0}));
}

TEST_F(GateReference, HoldsLogitsToTheMagnitudesOfTheirProducts) {
  EXPECT_EQ(fault({6 + 0x1p-10, 15 * 0x1p-18}), "");
  for (const double logit : {17 * 0x1p-18, -17 * 0x1p-18, double{NAN}})
    EXPECT_TRUE(contains(fault({6 + 0x1p-10, logit}), "gate logit 1")) << logit;
}

TEST_F(GateReference, RejectsRoundedWeights) { EXPECT_TRUE(contains(fault({6, 0}), "gate logit 0")); }

TEST_F(GateReference, AllowsOneRoundingOnly) {
  spec.logits_dtype = DType::BF16;
  EXPECT_EQ(fault({6, 0}), "");
  EXPECT_TRUE(contains(fault({6 + 0x1p-5, 0}), "gate logit 0"));
}

TEST_F(GateReference, WantsTheSameInfinitiesAndNans) {
  inputs.at("hidden").set(0, HUGE_VAL);
  EXPECT_EQ(fault({NAN, NAN}), ""); // an infinity may meet a term of a split weight that is 0
  spec.gate_dtype = DType::BF16;
  EXPECT_EQ(fault({HUGE_VAL, NAN}), "");
  EXPECT_TRUE(contains(fault({NAN, NAN}), "gate logit 0"));
  EXPECT_TRUE(contains(fault({HUGE_VAL, 0}), "gate logit 1"));
}

TEST(GateSamples, GiveLogitsOfTheUsualSpread) {
  const GateSpec spec = {.experts = 64, .hidden_size = 512};
  const Tensor logits = Spec(spec)->reference(sample_inputs(spec, 32, Sample::Ordinary, 0)).at("gate_logits");
  double squares = 0;
  for (std::int64_t i = 0; i < logits.size(); ++i)
    squares += logits.number(i) * logits.number(i);
  EXPECT_NEAR(std::sqrt(squares / logits.size()), 1.5, 0.15);
}

// Folding only moves roundings of bf16, each of which is under 2^-8.
TEST(ReferenceOfAWholeRouter, AFoldedNormGivesNearlyThePlainNormsLogits) {
  RouterSpec spec = {.experts = 8, .top_k = 2, .hidden_size = 256, .norm = NormStyle::Vllm, .add_residual = true};
  const Tensors inputs = sample_inputs(spec, 4, Sample::Ordinary, 0);
  const Tensor plain = Spec(spec)->reference(inputs).at("gate_logits");
  spec.fold_norm = true;
  const Tensor folded = Spec(spec)->reference(inputs).at("gate_logits");
  EXPECT_NE(folded, plain);
  for (std::int64_t i = 0; i < plain.size(); ++i)
    EXPECT_NEAR(folded.number(i), plain.number(i), 0.03);
}

TEST(ReferenceOfAWholeRouter, FindsAFaultInEachPart) {
  const RouterSpec spec = {.experts = 8,
                           .top_k = 2,
                           .hidden_size = 16,
                           .sort = Sort::Ragged,
                           .norm = NormStyle::Vllm,
                           .add_residual = true,
                           .fold_norm = true};
  for (const std::int64_t rows : {kFewGateRows + 0, kFewGateRows + 1}) {
    const Tensors inputs = sample_inputs(spec, rows, Sample::Ordinary, 0);
    const Tensors right = Spec(spec)->reference(inputs);
    EXPECT_TRUE(routes_right(spec, inputs, right));
    for (const auto &[name, tensor] : right) {
      Tensors wrong = right;
      wrong.at(name).set(tensor.size() - 1, tensor.number(tensor.size() - 1) + 1);
      EXPECT_FALSE(routes_right(spec, inputs, wrong)) << name;
    }
  }
}

} // namespace
} // namespace moegen::test
