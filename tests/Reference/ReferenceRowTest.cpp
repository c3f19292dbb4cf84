// Every expected value here was worked out from the spec, without the reference.
#include "Kinds/Router/Spec.h"

#include <cmath>
#include <numbers>

#include <gtest/gtest.h>

namespace moegen {
namespace {

Tensor floats(const std::vector<double> &values) { return Tensor::of(DType::F32, {std::ssize(values)}, values); }

void expect_routes(const RouterSpec &spec, const std::vector<double> &logits, Tensors inputs,
                   const std::vector<double> &ids, const std::vector<double> &weights) {
  const std::int64_t rows = std::ssize(logits) / spec.experts;
  inputs["logits"] = Tensor::of(DType::F32, {rows, spec.experts}, logits);
  const Tensors outputs = Spec(spec)->reference(inputs);
  ASSERT_EQ(outputs.at("ids").size(), std::ssize(ids));
  for (int i = 0; i < std::ssize(ids); ++i) {
    EXPECT_EQ(outputs.at("ids").number(i), ids[i]) << "element " << i;
    EXPECT_NEAR(outputs.at("weights").number(i), weights[i], 1e-6) << "element " << i;
  }
}

TEST(Reference, SoftmaxWithAndWithoutRenormalising) {
  const std::vector logits = {std::log(1.0), std::log(4.0), std::numbers::ln2, std::log(3.0)};
  expect_routes({.experts = 4, .top_k = 2, .renormalize = false}, logits, {}, {1, 3}, {0.4, 0.3});
  expect_routes({.experts = 4, .top_k = 2}, logits, {}, {1, 3}, {4.0 / 7, 3.0 / 7});
  expect_routes({.experts = 4, .top_k = 2, .epsilon = 0.3, .scale = 2}, logits, {}, {1, 3}, {0.8, 0.6});
}

TEST(Reference, SqrtSoftplus) {
  expect_routes({.experts = 3, .top_k = 2, .score = "sqrtsoftplus", .renormalize = false},
                {std::log(std::expm1(0.25)), -5, 100}, {}, {2, 0}, {10, 0.5});
}

TEST(Reference, BiasChoosesButDoesNotWeigh) {
  const double log3 = std::log(3.0); // its sigmoid is 3/4
  expect_routes({.experts = 3, .top_k = 2, .score = "sigmoid", .bias = Bias::Score}, {log3, 0, -log3},
                {{"bias", floats({0, 0, 1})}}, {2, 0}, {0.25, 0.75});
}

TEST(Reference, ImageRowsTakeTheOtherBias) {
  const RouterSpec spec = {.experts = 2, .top_k = 1, .bias = Bias::Score, .vl_bias = VlBias::TokenRange};
  Tensors inputs = {{"bias", floats({1, 0})},
                    {"bias_vl", floats({0, 1})},
                    {"token_ids", Tensor::of(DType::I64, {5}, {9, 10, 14, 15, 0})},
                    {"image_token_lo", Tensor::of(DType::I64, {1}, {10})}};
  expect_routes(spec, std::vector(10, 0.0), inputs, {0, 1, 1, 0, 0}, std::vector(5, 1.0));
  inputs["image_token_lo"].set(0, 0);
  expect_routes(spec, std::vector(10, 0.0), inputs, {0, 0, 0, 0, 0}, std::vector(5, 1.0));
}

TEST(Reference, GroupsAreRankedByTheirBestKeys) {
  // The keys are 0.9, 0.1 | 0.6, 0.7.
  RouterSpec spec = {.experts = 4, .top_k = 1, .score = "sigmoid", .bias = Bias::Score, .groups = 2, .groups_kept = 1};
  const Tensors inputs = {{"bias", floats({0.4, -0.4, 0.1, 0.2})}};
  expect_routes(spec, {0, 0, 0, 0}, inputs, {3}, {1});
  spec.group_top = 1;
  expect_routes(spec, {0, 0, 0, 0}, inputs, {0}, {1});
}

TEST(Reference, DroppedGroupsLoseToNegativeKeys) {
  expect_routes({.experts = 4, .top_k = 2, .score = "sigmoid", .bias = Bias::Score, .groups = 2, .groups_kept = 1},
                {0, 0, 0, 0}, {{"bias", floats({-2, -9, -4, -3})}}, {3, 2}, {0.5, 0.5});
}

TEST(Reference, TiesGoToTheLowerId) {
  expect_routes({.experts = 4, .top_k = 2}, {-1, -0.0, 0, 0}, {}, {1, 2}, {0.5, 0.5});
}

TEST(Reference, NanRanksLastWhateverItsBias) {
  expect_routes({.experts = 2, .top_k = 2, .score = "sigmoid", .bias = Bias::Score}, {NAN, 0},
                {{"bias", floats({9, 0})}}, {1, 0}, {1, 0});
}

TEST(Reference, InfiniteLogitsShareTheSoftmax) {
  expect_routes({.experts = 3, .top_k = 3, .renormalize = false}, {5, HUGE_VAL, HUGE_VAL}, {}, {1, 2, 0},
                {0.5, 0.5, 0});
}

TEST(Reference, PaddingRowsGetThePaddingId) {
  expect_routes({.experts = 2, .top_k = 1, .guard = Guard::Count}, {0, 1, 0, 1},
                {{"valid_rows", Tensor::of(DType::I32, {1}, {1})}}, {1, -1}, {1, 0});
  expect_routes({.experts = 2, .top_k = 1, .guard = Guard::Mask, .padding_id = 0}, {0, 1, 0, 1},
                {{"is_padding", Tensor::of(DType::Bool, {2}, {1, 0})}}, {0, 1}, {0, 1});
}

} // namespace
} // namespace moegen
