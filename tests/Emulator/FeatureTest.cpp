#include <cmath>
#include <numbers>

#include "Check/ArgumentTensors.h"
#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Emulator/Sanitized.h"
#include "Support/Text.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

// A block of many rows sums the lower ids in shared memory, and adds the others straight to `load`.
TEST(EmulatedLoad, CountsLowAndHighIdsInBlocksOfEverySize) {
  const RouterSpec spec = {.experts = 6, .top_k = 2, .remap = Remap::Static, .count_load = true};
  Tensors inputs = sample_inputs(spec, 301, Sample::Ordinary, 0);
  inputs["expert_map"] = Tensor::of(DType::I32, {6}, {0, 11, 12, 39, 40, -1});
  inputs["load"] = Tensor::zeros(DType::I32, {40});
  const Emulator emulator = sanitized_emulator();
  const auto [smallest, largest] = std::ranges::minmax(
      legal_schedules(spec), {}, [](const Schedule &schedule) { return route_of(schedule).rows_per_block; });
  for (const Schedule &schedule : {smallest, largest})
    EXPECT_TRUE(routes_right(spec, inputs, run_plan(Plan(spec, emulator, schedule), emulator, inputs)))
        << schedule.name();
}

// The expected values below were worked out from the spec. They hold the kernel and the reference to it alike.
void expect_outputs(std::string_view fields, const Tensors &inputs,
                    const std::map<std::string, std::vector<double>> &expected) {
  const RouterSpec spec = RouterSpec::from_json(fields);
  const Emulator emulator = sanitized_emulator();
  const Plan plan(spec, emulator, legal_schedules(spec).front());
  for (const Tensors &outputs : {run_plan(plan, emulator, inputs), Spec(spec)->reference(inputs)}) {
    for (const auto &[name, values] : expected) {
      ASSERT_EQ(outputs.at(name).size(), std::ssize(values)) << name;
      for (int i = 0; i < std::ssize(values); ++i)
        EXPECT_NEAR(outputs.at(name).number(i), values[i], 1e-6) << name << ", element " << i;
    }
  }
}

TEST(EmulatedByHand, ADenormalSoftmaxScoreIsStillRenormalised) {
  Tensor logits = Tensor::zeros(DType::F32, {1, 4096});
  logits.set(7, -79.5);
  expect_outputs(R"({"experts": 4096, "top_k": 1, "select": "given"})",
                 {{"logits", logits}, {"given_ids", Tensor::of(DType::I32, {1, 1}, {7})}}, {{"weights", {1}}});
}

TEST(EmulatedByHand, ScoresTooSmallForF32KeepTheirShares) {
  const double third = std::log(3.0);
  const auto row = [](double z, double step) { return Tensor::of(DType::F32, {1, 3}, {z, z + step, z - 500}); };
  expect_outputs(R"({"experts": 3, "top_k": 3, "score": "sigmoid"})", {{"logits", row(-100, 0)}},
                 {{"weights", {0.5, 0.5, 0}}});
  expect_outputs(R"({"experts": 3, "top_k": 2, "score": "sigmoid", "bias": "score", "logit_scale": 4})",
                 {{"logits", row(-2500, 0.25)}, {"bias", Tensor::of(DType::F32, {3}, {2, 1, 0})}},
                 {{"weights", {1 / (1 + std::numbers::e), 1 / (1 + 1 / std::numbers::e)}}});
  // Each score is exp(-46), which is 1.053e-20.
  const double share = std::exp(-46) / (2 * std::exp(-46) + 1e-20);
  expect_outputs(R"({"experts": 3, "top_k": 2, "score": "sqrtsoftplus", "epsilon": 1e-20})", {{"logits", row(-92, 0)}},
                 {{"weights", {share, share}}});
  expect_outputs(R"({"experts": 3, "top_k": 3, "select": "given"})",
                 {{"logits", Tensor::of(DType::F32, {1, 3}, {900, 0, third})},
                  {"given_ids", Tensor::of(DType::I32, {1, 3}, {1, -1, 2})}},
                 {{"weights", {0.25, 0, 0.75}}});
  expect_outputs(R"({"experts": 3, "top_k": 2, "score": "sigmoid"})", {{"logits", row(-HUGE_VAL, 0)}},
                 {{"weights", {0, 0}}});
}

TEST(EmulatedByHand, AnExpertOfADroppedGroupCanBeatANegativeKey) {
  // The keys are 0.6, -0.1, and twice -0.2.
  const Tensors inputs = {{"logits", Tensor::zeros(DType::F32, {1, 4})},
                          {"bias", Tensor::of(DType::F32, {4}, {0.1, -0.6, -0.7, -0.7})}};
  constexpr const char *kFields = R"({"experts": 4, "top_k": 2, "score": "sigmoid", "bias": "score", "groups": 2,
                                      "groups_kept": 1, "zero_dropped_groups": )";
  expect_outputs(cat(kFields, "true}"), inputs, {{"ids", {0, 2}}, {"weights", {0.5, 0.5}}});
  expect_outputs(cat(kFields, "false}"), inputs, {{"ids", {0, 1}}});
}

TEST(EmulatedByHand, ReplicasAreCountedAndSharedExpertsAreNot) {
  // The rows' hashes are 0, 2654435769 and 1013904242: 0, 1, 0 modulo 2, and 0, 0, 2 modulo 3.
  expect_outputs(R"({"experts": 3, "top_k": 2, "score": "x", "scale": 2, "remap": "replicas", "count_load": true,
                     "shared_experts": 2, "shared_id": 6, "shared_weight": 0.25, "shared_relative": true,
                     "logical_ids": true})",
                 {{"logits", Tensor::of(DType::F32, {3, 3}, {3, 1, 0, 3, 1, 0, 0, 3, 1})},
                  {"replica_map", Tensor::of(DType::I32, {3, 3}, {0, 3, -1, 1, 4, 5, 2, -1, -1})},
                  {"replica_count", Tensor::of(DType::I64, {3}, {2, 3, 0})},
                  {"load", Tensor::of(DType::I32, {8}, {10, 0, 0, 0, 0, 0, 0, 0})}},
                 {{"logical_ids", {0, 1, 0, 1, 1, 2}},
                  {"ids", {0, 1, 6, 7, 3, 1, 6, 7, 5, 2, 6, 7}},
                  {"weights", {1.5, 0.5, 0.5, 0.5, 1.5, 0.5, 0.5, 0.5, 1.5, 0.5, 0.5, 0.5}},
                  {"load", {11, 2, 1, 1, 0, 1, 0, 0}}});
}

TEST(EmulatedByHand, PackedGoesByPhysicalIdAndDenseByLogical) {
  // As bf16, 0.75 is 0x3f40 and 0.25 is 0x3e80.
  expect_outputs(R"({"experts": 3, "top_k": 2, "score": "x", "remap": "static", "packed": true, "guard": "count",
                     "dense_weights": true, "dense_logits": true})",
                 {{"logits", Tensor::of(DType::F32, {2, 3}, {1, 0, 3, 1, 2, 3})},
                  {"expert_map", Tensor::of(DType::I32, {3}, {-1, 0, 0x1234})},
                  {"valid_rows", Tensor::of(DType::I32, {1}, {1})}},
                 {{"packed", {0x12343f40, -0x10000 + 0x3e80, -0x10000, -0x10000}},
                  {"dense_weights", {0.25, 0, 0.75, 0, 0, 0}},
                  {"dense_logits", {1, -32768, 3, -32768, -32768, -32768}}});
}

TEST(EmulatedByHand, ATableKeepsRepeatsAndDropsWhatIsOutOfRange) {
  // z is 2, 6, 4.
  expect_outputs(R"({"experts": 3, "top_k": 2, "score": "x", "select": "table", "logit_bias": true, "logit_scale": 2,
                     "expert_scale": true})",
                 {{"logits", Tensor::of(DType::F32, {4, 3}, std::vector(12, 1.0))},
                  {"logit_bias", Tensor::of(DType::F32, {3}, {0, 2, 1})},
                  {"expert_scale", Tensor::of(DType::F32, {3}, {1, 2, 3})},
                  {"table", Tensor::of(DType::I32, {3, 2}, {2, 2, 0, 1, 3, 1})},
                  {"token_ids", Tensor::of(DType::I64, {4}, {1, 0, 2, 3})}},
                 {{"ids", {0, 1, 2, 2, -1, 1, -1, -1}}, {"weights", {0.25, 1.5, 1.5, 1.5, 0, 2, 0, 0}}});
}

} // namespace
} // namespace moegen::test
