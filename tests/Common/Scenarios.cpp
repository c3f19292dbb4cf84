#include "Common/Scenarios.h"

#include "Common/Assertions.h"
#include "Spec/SpecJson.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

// Both sides of each bucket's edge, and of the gate's handover.
std::vector<std::int64_t> edge_rows() {
  std::vector<std::int64_t> rows = {1, 16, 17, kMostGateRows, kMostGateRows + 1};
  for (std::size_t bucket = 1; bucket < kBuckets.size(); ++bucket)
    rows.insert(rows.end(), {fewest_rows(bucket) - 1, fewest_rows(bucket)});
  return rows;
}

// The first schedule of each gives whole logits, where it can, and the second gives parts.
std::vector<Scenario> gates() {
  return {
      {"GateOfOddSizes",
       R"({"kernel": "gate", "experts": 21, "hidden_size": 648})",
       {"gate-experts16-rows8-warps8", "gate-experts8-rows16-warps2"},
       {3, 19}},
      {"SmallestGate",
       R"({"kernel": "gate", "experts": 1, "hidden_size": 8, "hidden_dtype": "f16", "logits_dtype": "f16",
                           "pdl": false})",
       {"gate-experts16-rows16-warps1"},
       {64}},
      {"GateOfF32Weights",
       R"({"kernel": "gate", "experts": 10, "hidden_size": 392, "gate_dtype": "f32",
                               "constant_tables": true})",
       {"gate-experts8-rows4-warps4", "gate-experts8-rows1-warps1"},
       {5, 17}},
      {"GateOfTwoSteps",
       R"({"kernel": "gate", "experts": 2, "hidden_size": 8200, "logits_dtype": "bf16"})",
       {"gate-experts8-rows8-warps32"},
       {3},
       0},
  };
}

std::vector<Scenario> sorts() {
  return {
      // At 600 rows, a block takes its tile in two turns.
      {"SortInBlocks",
       R"({"kernel": "sort", "experts": 60, "top_k": 4})",
       {"sort-threads128-tiles16", "sort-threads256-tiles16-recount"},
       {37, 1, 600}},
      {"RaggedSortThatDrops",
       R"({"kernel": "sort", "experts": 33, "top_k": 3, "sort": "ragged", "sort_map": "drop",
                                  "ids_dtype": "i64", "weights_dtype": "bf16"})",
       {"sort-threads256-tiles32", "sort-threads128-tiles16-recount"},
       {29, 1, 700}},
      {"SortThatMarks",
       R"({"kernel": "sort", "experts": 1025, "top_k": 5, "sort_map": "mark", "ids_dtype": "u32"})",
       {"sort-threads128-tiles256"},
       {21}},
      {"LargestSort",
       R"({"kernel": "sort", "experts": 4096, "top_k": 128, "sort": "ragged"})",
       {"sort-threads1024-tiles16-recount"},
       {3},
       0},
      // One warp, and several that are not full, on both sides of where they stop.
      {"FewInBlocks",
       R"({"kernel": "sort", "experts": 300, "top_k": 7, "sort_map": "mark"})",
       {"sort-threads128-tiles16-late-few4", "sort-threads128-tiles16-recount-few32"},
       {4, 1, 5, 32, 33}},
      {"FewRagged",
       R"({"kernel": "sort", "experts": 5, "top_k": 8, "sort": "ragged", "sort_map": "drop"})",
       {"sort-threads128-tiles16-few4", "sort-threads128-tiles16-few16"},
       {3, 4, 13}},
      // Past 256 rows, there are too many slots to recount.
      {"SortThatStopsRecounting",
       R"({"kernel": "sort", "experts": 2, "top_k": 128})",
       {"sort-threads128-tiles16-recount"},
       {256, 257},
       0},
      {"SmallestSort",
       R"({"kernel": "sort", "experts": 1, "top_k": 1, "pdl": false})",
       {"sort-threads128-tiles16-recount-few8"},
       {12, 1, 8}},
  };
}

std::vector<Scenario> activations() {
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
  };
}

// The rows are on both sides of where the sort is fused, and of the gate's handover.
std::vector<Scenario> routers() {
  return {
      {"GateRouterAndBlocks",
       R"({"experts": 24, "top_k": 4, "score": "sigmoid", "bias": "score", "groups": 4,
                                  "groups_kept": 2, "guard": "count", "hidden_size": 264, "sort": "blocks"})",
       {"gate-experts16-rows16-warps1+warp-rows4-vec1+sort-threads128-tiles16-recount-fused8"},
       {8, 9, 1, 64, 65},
       2},
      {"ReplicasAndRagged",
       R"({"experts": 32, "top_k": 3, "remap": "replicas", "count_load": true, "shared_experts": 1,
                                "shared_id": 37, "guard": "mask", "ids_dtype": "i64", "weights_dtype": "bf16",
                                "sort": "ragged", "sort_experts": 38, "sort_map": "drop"})",
       {"warp-rows4-vec1+sort-threads128-tiles16-fused4", "lanes4-rows8-vec2-scan+sort-threads128-tiles16-fused64"},
       {4, 5, 64}},
      {"SharedExpertsAndMarks",
       R"({"experts": 16, "top_k": 2, "shared_experts": 2, "guard": "count", "padding_id": 0,
                                    "ids_dtype": "u32", "sort": "blocks", "sort_map": "mark"})",
       {"warp-rows4-vec1+sort-threads128-tiles16-recount-fused16"},
       {11}},
      {"F32GateAndRoundedLogits",
       R"({"experts": 12, "top_k": 2, "logits_dtype": "bf16", "hidden_size": 136,
                                      "hidden_dtype": "f16", "gate_dtype": "f32", "dense_logits": true})",
       {"gate-experts8-rows8-warps1+lanes4-rows8-vec1-scan"},
       {17}},
  };
}

std::vector<Scenario> large() {
  const std::vector<const char *> sorts = {"sort-threads256-tiles64", "sort-threads1024-tiles256",
                                           "sort-threads512-tiles32-recount"};
  const std::vector<const char *> acts = {"act-threads256-vec8-unroll2-blocks4096",
                                          "act-threads128-vec2-unroll1-blocks1024"};
  return {
      {"DeepSeekV3Gate",
       R"({"kernel": "gate", "experts": 256, "hidden_size": 7168})",
       {"gate-experts16-rows8-warps8", "gate-experts8-rows16-warps4", "gate-experts16-rows16-warps32"},
       {1, 17, 64}},
      {"AfMoeGate",
       R"({"kernel": "gate", "experts": 128, "hidden_size": 2048, "gate_dtype": "f32"})",
       {"gate-experts8-rows4-warps16", "gate-experts8-rows8-warps2"},
       {1, 17, 64}},
      {"WideGate",
       R"({"kernel": "gate", "experts": 40, "hidden_size": 20008, "hidden_dtype": "f16"})",
       {"gate-experts16-rows8-warps32", "gate-experts8-rows16-warps4"},
       {17}},
      {"SortOf1023", R"({"kernel": "sort", "experts": 1023, "top_k": 8})", sorts, {3, 4096, 4097}},
      {"SortOf1024", R"({"kernel": "sort", "experts": 1024, "top_k": 8, "sort": "ragged"})", sorts, {3, 4096, 4097}},
      {"SortOf4096", R"({"kernel": "sort", "experts": 4096, "top_k": 8, "sort_map": "drop"})", sorts, {3, 20000}},
      {"WidestSort", R"({"kernel": "sort", "experts": 4096, "top_k": 128, "sort": "ragged"})", sorts, {256, 257}},
      {"SortByBuckets", R"({"kernel": "sort", "experts": 256, "top_k": 8, "sort": "ragged"})", {}, edge_rows()},
      // At 2049 rows, blocks take several turns under the second schedule.
      {"LongSilu", R"({"kernel": "activation", "width": 768})", acts, {8, 2049}},
      {"SiluByBuckets", R"({"kernel": "activation", "width": 24})", {}, edge_rows()},
      {"DeepSeekV3Whole",
       R"({"experts": 256, "top_k": 8, "score": "sigmoid", "bias": "score", "groups": 8,
                              "groups_kept": 4, "hidden_size": 7168, "sort": "blocks"})",
       {},
       {1, 4, 5, 16, 17, 64, 65, 4097}},
      {"RouterByBuckets",
       R"({"experts": 32, "top_k": 4, "logits_dtype": "bf16", "guard": "count", "hidden_size": 2048,
                              "sort": "ragged"})",
       {},
       edge_rows()},
      {"Qwen3UnderEachFamily",
       R"({"experts": 128, "top_k": 8, "hidden_size": 2048, "sort": "blocks"})",
       {"gate-experts16-rows8-warps4+warp-rows4-vec4+sort-threads256-tiles64-recount-fused16",
        "gate-experts8-rows16-warps16+lanes8-rows16-vec4-filter32+sort-threads512-tiles32-fused16",
        "gate-experts16-rows16-warps1+lanes4-rows8-vec2-filter32+sort-threads128-tiles16"},
       {16, 17, 65}},
  };
}

} // namespace

AnySpec Scenario::spec() const { return spec_from_json(parse_json(json)); }

Plan Scenario::plan(const Device &device, const PerBucket<Schedule> &chosen) const {
  // A sort has other kernels for other row counts, which would take long to compile.
  std::vector<std::int64_t> only_rows = rows;
  only_rows.insert(only_rows.end(), {0, 4});
  return {spec(), device, chosen, sort_of(spec()) ? only_rows : std::vector<std::int64_t>()};
}

void Scenario::with_each_plan(const Device &device, const std::function<void(const Plan &)> &work) const {
  if (schedules.empty())
    work(plan(device, heuristic_schedules(spec())));
  for (const char *schedule : schedules) {
    SCOPED_TRACE(schedule);
    work(plan(device, in_every_bucket(parse_legal_schedule(spec(), schedule))));
  }
}

std::vector<Scenario> small_scenarios() {
  std::vector<Scenario> all;
  for (const std::vector<Scenario> &some : {gates(), sorts(), activations(), routers()})
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

std::vector<Scenario> all_scenarios() {
  std::vector<Scenario> all = small_scenarios();
  for (const Scenario &scenario : large())
    all.push_back(scenario);
  return all;
}

void Agreement::expect_from(const Plan &plan, const Device &device, std::int64_t rows) {
  for (const Sample kind : {Sample::Ordinary, Sample::Hard}) {
    const Tensors inputs = sample_inputs(plan.spec(), rows, kind, 1);
    const Tensors outputs = run_plan(plan, device, inputs);
    const auto [earlier, is_first] = first_.try_emplace({rows, kind}, outputs);
    EXPECT_TRUE(is_first ? routes_right(plan.spec(), inputs, outputs) : same_bits(outputs, earlier->second))
        << (kind == Sample::Hard ? "hard rows" : "ordinary rows");
  }
}

} // namespace moegen::test
