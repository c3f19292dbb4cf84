#include "Check/ArgumentTensors.h"

#include <cmath>

#include "Common/Assertions.h"
#include "Kinds/Router/Spec.h"

namespace moegen::test {
namespace {

// One row, whose scores are 1/2 and whose keys are that plus `bias`.
class Check : public testing::Test {
protected:
  [[nodiscard]] Verdict judge(const std::vector<double> &ids, const std::vector<double> &weights = {0.5, 0.5}) const {
    return check_outputs(
        spec,
        {{"logits", Tensor::zeros(DType::F32, {1, 4})},
         {"bias", Tensor::of(DType::F32, {4}, bias)},
         {"valid_rows", Tensor::of(DType::I32, {1}, {valid_rows})}},
        {{"ids", Tensor::of(DType::I32, {1, 2}, ids)}, {"weights", Tensor::of(DType::F32, {1, 2}, weights)}});
  }
  [[nodiscard]] std::string fault(const std::vector<double> &ids,
                                  const std::vector<double> &weights = {0.5, 0.5}) const {
    return judge(ids, weights).fault.value_or("");
  }

  RouterSpec spec = {.experts = 4, .top_k = 2, .score = "sigmoid", .bias = Bias::Score, .guard = Guard::Count};
  std::vector<double> bias = {0.1, 0.4, 0.2, 0.35};
  double valid_rows = 1;
};

TEST_F(Check, AcceptsTheRightAnswer) {
  EXPECT_EQ(fault({1, 3}), "");
  EXPECT_EQ(judge({1, 3}).rows, 1);
}

TEST_F(Check, RejectsWrongIds) {
  for (const double second : {2, 1, 4, -1})
    EXPECT_TRUE(contains(fault({1, second}), "expected [1, 3]")) << second;
}

TEST_F(Check, RejectsTheWrongOrder) { EXPECT_TRUE(contains(fault({3, 1}), "ids are [3, 1]")); }

TEST_F(Check, RejectsAnExpertOfADroppedGroup) {
  spec.groups = 2;
  spec.groups_kept = 1;
  EXPECT_EQ(fault({3, 2}), "");
  EXPECT_TRUE(contains(fault({1, 3}), "expected [3, 2]"));
  EXPECT_TRUE(contains(fault({1, 0}), "expected [3, 2]"));
}

TEST_F(Check, GroupsWhoseSumsOverflowTie) {
  spec.groups = 2;
  spec.groups_kept = 1;
  bias = {2e38, 1.9e38, 3e38, 2.9e38};
  EXPECT_EQ(fault({0, 1}), "");
  EXPECT_TRUE(contains(fault({2, 3}), "expected [0, 1]"));
}

TEST_F(Check, AllowsNearTiesButNotExactOnesToChangePlaces) {
  bias = {0, 0.4, 0, 0.399999};
  EXPECT_EQ(fault({3, 1}), "");
  EXPECT_EQ(judge({3, 1}).near_ties, 1);
  for (const double rival : {0.4, 0.39999}) {
    bias[3] = rival;
    EXPECT_TRUE(contains(fault({3, 1}), "expected [1, 3]")) << rival;
  }
}

TEST_F(Check, AllowsGroupsOfEqualSumsToChangePlacesOnlyIfTheirTermsDiffer) {
  spec.groups = 2;
  spec.groups_kept = 1;
  bias = {0.5, 0.25, 0.625, 0.125};
  EXPECT_EQ(fault({2, 3}), "");
  bias = {0.5, 0.25, 0.5, 0.25};
  EXPECT_TRUE(contains(fault({2, 3}), "expected [0, 1]"));
}

TEST_F(Check, HoldsWeightsToThePromisedAccuracy) {
  EXPECT_EQ(fault({1, 3}, {0.5, 0.5 * (1 + 1.5e-5)}), "");
  for (const double weight : {0.5 * (1 + 2.5e-5), 0.5 * (1 - 2.5e-5), 0.0, double{NAN}, HUGE_VAL})
    EXPECT_TRUE(contains(fault({1, 3}, {0.5, weight}), "weight 1")) << weight;
}

TEST_F(Check, RejectsARoutedPaddingRow) {
  valid_rows = 0;
  EXPECT_EQ(fault({-1, -1}, {0, 0}), "");
  EXPECT_TRUE(contains(fault({1, 3}, {0, 0}), "padding"));
  EXPECT_TRUE(contains(fault({-1, -1}), "padding"));
}

TEST(CheckOfSomeRows, IncludesTheLast) {
  const Tensors inputs = {{"logits", Tensor::zeros(DType::F32, {100, 1})}};
  Tensors outputs = {{"ids", Tensor::zeros(DType::I32, {100, 1})},
                     {"weights", Tensor::of(DType::F32, {100, 1}, std::vector(100, 1.0))}};
  outputs["weights"].set(99, 2);
  EXPECT_TRUE(
      contains(Spec(RouterSpec{.experts = 1, .top_k = 1})->check(inputs, outputs, 3).fault.value_or(""), "row 99"));
}

} // namespace
} // namespace moegen::test
