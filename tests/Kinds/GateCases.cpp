#include "Kinds/GateCases.h"

#include "Common/Assertions.h"
#include "Common/KindCases.h"
#include "Kinds/Gate/Spec.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

// The first schedule of each gives whole logits, where it can, and the second gives parts.
std::vector<Scenario> small() {
  return {
      {"GateOfOddSizes",
       R"({"kernel": "gate", "experts": 21, "hidden_size": 648})",
       {"gate-experts16-rows8-warps8", "gate-experts8-rows16-warps2"},
       {3, 19}},
      {"SmallestGate",
       R"({"kernel": "gate", "experts": 1, "hidden_size": 8, "hidden_dtype": "f16", "logits_dtype": "f16",
                           "pdl": false})",
       {"gate-experts16-rows16-warps1"},
       {64, 1}},
      {.name = "GateOfF32Weights",
       .json = R"({"kernel": "gate", "experts": 10, "hidden_size": 392, "gate_dtype": "f32",
                               "constant_tables": true})",
       .schedules = {"gate-experts8-rows4-warps4", "gate-experts8-rows1-warps1"},
       .rows = {5, 17},
       .constants = {"gate_weights"}},
      {"GateOfTwoSteps",
       R"({"kernel": "gate", "experts": 2, "hidden_size": 8200, "logits_dtype": "bf16"})",
       {"gate-experts8-rows8-warps32"},
       {3},
       0},
      {"GateOfF32StatesWithABias",
       R"({"kernel": "gate", "experts": 19, "hidden_size": 136, "hidden_dtype": "f32", "gate_bias": true})",
       {"gate-experts16-rows2-warps2", "gate-experts8-rows16-warps1"},
       {3}},
      // More slices than stages, and two parts.
      {.name = "TilesAtAnyRowCount",
       .json = R"({"kernel": "gate", "experts": 21, "hidden_size": 840, "batch_invariant": true, "gate_bias": true,
                   "constant_tables": true, "logits_dtype": "bf16"})",
       .schedules = {"tiles-experts64-rows16-whole", "tiles-experts64-rows32", "tiles-experts64-rows16-portable"},
       .rows = {19, 1},
       .constants = {"gate_weights", "gate_bias"}},
      {"TilesOfF16",
       R"({"kernel": "gate", "experts": 200, "hidden_size": 72, "hidden_dtype": "f16"})",
       {"tiles-experts256-rows32", "tiles-experts128-rows128"},
       {65},
       0},
      {"TilesOfF32Weights",
       R"({"kernel": "gate", "experts": 10, "hidden_size": 136, "hidden_dtype": "f16", "gate_dtype": "f32",
           "batch_invariant": true})",
       {"tiles-experts64-rows16", "tiles-experts64-rows16-whole-portable"},
       {9}},
  };
}

std::vector<Scenario> large() {
  return {
      {"DeepSeekV3Gate",
       R"({"kernel": "gate", "experts": 256, "hidden_size": 7168})",
       {"gate-experts16-rows8-warps8", "gate-experts8-rows16-warps4", "gate-experts16-rows16-warps32",
        "tiles-experts256-rows128", "tiles-experts128-rows128-whole", "tiles-experts64-rows32-portable"},
       {1, 17, 64, 65, 300}},
      {"GateOfManyRows",
       R"({"kernel": "gate", "experts": 300, "hidden_size": 1032, "gate_bias": true, "logits_dtype": "f16"})",
       {"tiles-experts256-rows128", "tiles-experts384-rows64", "tiles-experts256-rows64-whole-portable"},
       {1025, 4097}},
      {"InvariantGate",
       R"({"kernel": "gate", "experts": 128, "hidden_size": 2048, "batch_invariant": true})",
       {"tiles-experts128-rows128", "tiles-experts64-rows16-whole"},
       {1, 70, 2049}},
      {"GateOfF32Alone",
       R"({"kernel": "gate", "experts": 160, "hidden_size": 1024, "hidden_dtype": "f32"})",
       {"gate-experts16-rows8-warps8", "tiles-experts128-rows64", "tiles-experts64-rows32-whole-portable"},
       {17, 200}},
      {"AfMoeGate",
       R"({"kernel": "gate", "experts": 128, "hidden_size": 2048, "gate_dtype": "f32"})",
       {"gate-experts8-rows4-warps16", "gate-experts8-rows8-warps2", "tiles-experts128-rows128"},
       {1, 17, 64, 130}},
      {"WideGate",
       R"({"kernel": "gate", "experts": 40, "hidden_size": 20008, "hidden_dtype": "f16"})",
       {"gate-experts16-rows8-warps32", "gate-experts8-rows16-warps4"},
       {17}},
  };
}

// After the last row comes the first.
Tensor rows_from(const Tensor &matrix, std::int64_t first, std::int64_t count) {
  const std::size_t length = matrix.shape[1] * size_of(matrix.dtype);
  return {matrix.dtype, {count, matrix.shape[1]}, (matrix.bytes + matrix.bytes).substr(first * length, count * length)};
}

// The rows change their places in a tile, and lose their neighbours, some of which are NaN.
void expect_batch_invariance(const Plan &plan, const Device &device, std::int64_t rows) {
  const Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Hard, 5);
  const Tensor whole = run_plan(plan, device, inputs).at("gate_logits");
  const auto expect_same = [&](std::int64_t first, std::int64_t count) {
    Tensors some = inputs;
    some["hidden"] = rows_from(inputs.at("hidden"), first, count);
    EXPECT_TRUE(same_bits(run_plan(plan, device, some), {{"gate_logits", rows_from(whole, first, count)}}))
        << count << " rows from " << first;
  };
  expect_same(rows / 3, rows);
  if (plan.spec().as<GateSpec>()->batch_invariant || rows <= kFewGateRows)
    expect_same(rows - 1, 1);
}

// A row with a single 1 picks a weight out, and all 24 of its bits must arrive.
void expect_weights_are_not_rounded(const Plan &plan, const Device &device, std::int64_t /*rows*/) {
  const GateSpec &spec = *plan.spec().as<GateSpec>();
  Tensors inputs = sample_inputs(spec, 1, Sample::Ordinary, 6);
  inputs["hidden"] = Tensor::zeros(spec.hidden_dtype, {1, spec.hidden_size});
  inputs["hidden"].set(spec.hidden_size - 1, 1);
  if (spec.gate_bias)
    inputs["gate_bias"] = Tensor::zeros(DType::F32, {spec.experts});
  Tensor wanted = Tensor::zeros(spec.logits_dtype, {1, spec.experts});
  for (int e = 0; e < spec.experts; ++e)
    wanted.set(e, inputs.at("gate_weights").number((e + 1) * spec.hidden_size - 1));
  EXPECT_TRUE(same_bits(run_plan(plan, device, inputs), {{"gate_logits", wanted}}));
}

Spec draft(Dice &dice, const Sizes &most) {
  return with_gate(dice,
                   GateSpec{.experts = random_size(dice, most.experts),
                            .logits_dtype = float_type(dice),
                            .pdl = dice.chance(0.7),
                            .constant_tables = dice.chance(0.5)},
                   most);
}

KindCases cases() {
  return {.kind = "gate",
          .args = args_struct<GateArgs>(),
          .small = small(),
          .large = large(),
          .promises = {{"GivesARowTheSameBitsInAnyBatch", expect_batch_invariance},
                       {"DoesNotRoundItsWeights", expect_weights_are_not_rounded}},
          .drafts = {{"gate", draft}}};
}

const Registration registration(cases);

} // namespace
} // namespace moegen::test
