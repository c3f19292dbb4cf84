#include "Check/ArgumentTensors.h"

#include "Common/Assertions.h"
#include "Common/Features.h"
#include "Kinds/Router/Spec.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

class FeatureTensors : public testing::TestWithParam<Feature> {
protected:
  // With one of the inputs changed, or left out.
  void check_with(const std::string &name, const std::optional<Tensor> &tensor) const {
    Tensors changed = inputs;
    changed.erase(name);
    if (tensor)
      changed[name] = *tensor;
    check_inputs(spec, changed);
  }

  const RouterSpec spec = RouterSpec::from_json(GetParam().spec);
  const Tensors inputs = sample_inputs(spec, 5, Sample::Ordinary, 0);
};

TEST_P(FeatureTensors, OnlyTheSwitchesMayBeMissing) {
  for (const auto &[name, tensor] : inputs) {
    if (name == "sample_mode" || name == "record_load" || name == "replay_mask")
      EXPECT_NO_THROW(check_with(name, std::nullopt));
    else
      EXPECT_TRUE(refuses(cat('\'', name, "' is missing"), [&] { check_with(name, std::nullopt); }));
  }
}

TEST_P(FeatureTensors, AnotherDtypeOrRankIsRefusedByName) {
  for (const auto &[name, tensor] : inputs) {
    const std::string culprit = cat("tensor '", name, "' is ");
    EXPECT_TRUE(refuses(culprit, [&] { check_with(name, Tensor::zeros(DType::F16, tensor.shape)); }));
    Tensor deeper = tensor;
    deeper.shape.push_back(1);
    EXPECT_TRUE(refuses(culprit, [&] { check_with(name, deeper); }));
  }
}

INSTANTIATE_TEST_SUITE_P(Features, FeatureTensors, testing::ValuesIn(kFeatures), feature_name);

TEST(ArgumentTensors, InputsThatWouldBeMisreadAreRefusedByName) {
  const RouterSpec spec = {.experts = 4, .top_k = 1, .bias = Bias::Score};
  const Tensor logits = Tensor::zeros(DType::F32, {3, 4});
  const Tensor bias = Tensor::zeros(DType::F32, {4});
  const auto check = [&](const Tensors &inputs) { return [&spec, inputs] { check_inputs(spec, inputs); }; };
  EXPECT_NO_THROW(check({{"logits", logits}, {"bias", bias}})());
  EXPECT_TRUE(refuses("'bias' is missing", check({{"logits", logits}})));
  EXPECT_TRUE(refuses("'bias' is bf16", check({{"logits", logits}, {"bias", Tensor::zeros(DType::BF16, {4})}})));
  EXPECT_TRUE(refuses("'bias' is f32 [5]", check({{"logits", logits}, {"bias", Tensor::zeros(DType::F32, {5})}})));
  EXPECT_TRUE(refuses("'logits' is f32 [4]", check({{"logits", bias}, {"bias", bias}})));
}

TEST(ArgumentTensors, RowsPastTheLimitAreRefusedThoughTheyTakeNoBytes) {
  const RouterSpec spec = {.experts = 2, .top_k = 1, .remap = Remap::Static, .count_load = true};
  const Tensors inputs = {{"logits", {DType::F32, {kMostRows + 1, 0}, ""}}};
  EXPECT_TRUE(refuses("rows must be from 0 to 2147483647", [&] { check_inputs(spec, inputs); }));
}

TEST(ArgumentTensors, SizesMustAgree) {
  const RouterSpec spec = {
      .experts = 2, .top_k = 1, .select = Select::Table, .remap = Remap::Replicas, .count_load = true};
  const Tensors valid = {
      {"logits", Tensor::zeros(DType::F32, {3, 2})},     {"token_ids", Tensor::zeros(DType::I32, {3})},
      {"table", Tensor::zeros(DType::I64, {9, 1})},      {"replica_map", Tensor::of(DType::I32, {2, 2}, {0, 3, 1, -1})},
      {"replica_count", Tensor::zeros(DType::I32, {2})}, {"load", Tensor::zeros(DType::I32, {4})}};
  EXPECT_NO_THROW(check_inputs(spec, valid));
  const auto is_refused = [&](const char *name, std::vector<std::int64_t> shape, std::string_view why) {
    Tensors inputs = valid;
    inputs[name] = Tensor::zeros(DType::I32, std::move(shape));
    return refuses(why, [&] { check_inputs(spec, inputs); });
  };
  EXPECT_TRUE(is_refused("table", {9, 2}, "reads i32 or i64 [table_rows, 1]"));
  EXPECT_TRUE(is_refused("table", {0, 1}, "'table' is empty"));
  EXPECT_TRUE(is_refused("replica_map", {3, 2}, "reads i32 or i64 [2, replica_width]"));
  EXPECT_TRUE(is_refused("replica_map", {2, 0}, "'replica_map' is empty"));
  EXPECT_TRUE(is_refused("replica_count", {3}, "'replica_count' is i32 [3]"));
  EXPECT_TRUE(is_refused("load", {3}, "'replica_map' holds the id 3, but 'load' has only 3 counters"));
}

} // namespace
} // namespace moegen::test
