#include <cmath>

#include "Check/ArgumentTensors.h"
#include "Common/Assertions.h"
#include "Kinds/Activation/Spec.h"

namespace moegen::test {
namespace {

ActivationSpec scalar(Formula formula, DType dtype = DType::F32) {
  return {.formula = formula, .width = 1, .dtype = dtype};
}

Tensors one_row(const ActivationSpec &spec, const std::vector<double> &values) {
  return {{"input", Tensor::of(spec.dtype, {1, std::ssize(values)}, values)}};
}

double first_result(const ActivationSpec &spec, const std::vector<double> &row) {
  return Spec(spec)->reference(one_row(spec, row)).at("output").number(0);
}

bool accepts(const ActivationSpec &spec, const std::vector<double> &row, double result) {
  return !check_outputs(spec, one_row(spec, row), {{"output", Tensor::of(spec.dtype, {1, 1}, {result})}}).fault;
}

TEST(ActivationReference, GivesKnownAnswers) {
  struct Known {
    Formula formula;
    std::vector<double> row;
    double result;
  };
  const std::vector<Known> answers = {
      {Formula::SiluAndMul, {1, 2}, 1.4621172},
      {Formula::GeluAndMul, {1, 2}, 1.6826895},
      {Formula::GeluTanhAndMul, {1, 2}, 1.6823840},
      {Formula::Relu2, {3}, 9},
      {Formula::Relu2, {-3}, 0},
      {Formula::ClampedSilu, {50, -50}, -99.995460},
      {Formula::ClampedSilu, {-12, 1}, -7.3730095e-5}, // g has no lower limit
      {Formula::Swigluoai, {1, 2}, 2.5373873},
      {Formula::SwigluoaiUninterleave, {50, 50}, 55.999625},
      {Formula::Swiglustep, {50, -50}, -49},
      {Formula::Swiglustep, {7, 1}, 6.9936226},
      {Formula::Situ, {4, 25}, 56.959320},
  };
  for (const auto &[formula, row, result] : answers)
    EXPECT_NEAR(first_result(scalar(formula), row), result, 3e-7 * std::abs(result));
}

TEST(ActivationReference, UsesTheConstantsOfTheSpec) {
  EXPECT_FLOAT_EQ(
      first_result({.formula = Formula::ClampedSilu, .width = 1, .limit = 2, .alpha = 0, .beta = 3}, {9, 9}), 5);
  EXPECT_FLOAT_EQ(first_result({.formula = Formula::Situ, .width = 1, .gate_cap = 2, .up_cap = 3}, {99, -99}), -6);
}

TEST(ActivationReference, OnlySwigluoaiInterleaves) {
  EXPECT_EQ(first_result({.formula = Formula::Swigluoai, .width = 2}, {1, -1, 1, 1}), 0);
  EXPECT_EQ(first_result({.formula = Formula::SwigluoaiUninterleave, .width = 2}, {1, 1, -1, 1}), 0);
}

TEST(ActivationReference, NanPassesThroughClamps) {
  EXPECT_TRUE(std::isnan(first_result(scalar(Formula::Relu2), {NAN})));
  for (const Formula formula : {Formula::ClampedSilu, Formula::Swiglustep}) {
    EXPECT_TRUE(std::isnan(first_result(scalar(formula), {NAN, 1})));
    EXPECT_TRUE(std::isnan(first_result(scalar(formula), {1, NAN})));
    EXPECT_FALSE(accepts(scalar(formula), {1, NAN}, 1));
  }
}

TEST(ActivationCheck, HoldsResultsToThePromisedAccuracy) {
  const ActivationSpec spec = scalar(Formula::Relu2);
  EXPECT_TRUE(accepts(spec, {3}, 9 * (1 + 1.5e-5)));
  for (const double result : {9 * (1 + 2.5e-5), 9 * (1 - 2.5e-5), double{NAN}, HUGE_VAL})
    EXPECT_FALSE(accepts(spec, {3}, result)) << result;
}

TEST(ActivationCheck, WantsTheNearestValueOrInfinity) {
  const ActivationSpec spec = scalar(Formula::Relu2, DType::F16);
  EXPECT_TRUE(accepts(spec, {99}, 9800));
  EXPECT_FALSE(accepts(spec, {99}, 9808));
  EXPECT_TRUE(accepts(spec, {256}, HUGE_VAL));
  EXPECT_FALSE(accepts(spec, {256}, 65504));
}

TEST(ActivationCheck, AllowsTheTwoAbsoluteErrorsAndNoMore) {
  EXPECT_TRUE(accepts(scalar(Formula::SiluAndMul), {-84, 1e30}, 0));
  EXPECT_FALSE(accepts(scalar(Formula::SiluAndMul), {-83, 1e30}, 0));
  EXPECT_TRUE(accepts(scalar(Formula::GeluAndMul), {-5.1, 1}, 0));
  EXPECT_FALSE(accepts(scalar(Formula::GeluAndMul), {-5, 1}, 0));
  EXPECT_FALSE(accepts(scalar(Formula::GeluTanhAndMul), {-5.1, 1}, 0));
}

TEST(ActivationCheck, WantsRowsPastValidRowsLeftAlone) {
  const ActivationSpec spec = scalar(Formula::Relu2);
  const Tensors inputs = {{"input", Tensor::of(DType::F32, {4, 1}, {2, NAN, NAN, NAN})},
                          {"valid_rows", Tensor::of(DType::I32, {1}, {1})}};
  Tensors outputs = Spec(spec)->reference(inputs);
  EXPECT_EQ(outputs.at("output").number(0), 4);
  EXPECT_TRUE(routes_right(spec, inputs, outputs));
  outputs.at("output").set(2, 0);
  EXPECT_EQ(Spec(spec)->check(inputs, outputs, 1).fault, "row 2, which is past valid_rows, was written");
}

} // namespace
} // namespace moegen::test
