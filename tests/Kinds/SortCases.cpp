#include "Kinds/SortCases.h"

#include "Common/Assertions.h"
#include "Common/Features.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

std::vector<Scenario> small() {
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
      {"BlocksWithPositions",
       R"({"kernel": "sort", "experts": 40, "top_k": 4, "sort_positions": true, "sort_map": "drop",
           "sort_local_experts": 10})",
       {"sort-threads128-tiles16-recount-few16"},
       {11, 16, 600}},
      // At 700 rows, an expert of the hard samples has several blocks of every size.
      {"RaggedWithBlockTables",
       R"({"kernel": "sort", "experts": 70, "top_k": 4, "sort": "ragged", "sort_positions": true,
           "sort_block_tables": true})",
       {"sort-threads128-tiles16-few64", "sort-threads256-tiles16-recount-few8"},
       {64, 1, 8, 17, 18, 700}},
      {"BlockTablesOfManyExperts",
       R"({"kernel": "sort", "experts": 1100, "top_k": 2, "sort": "ragged", "sort_block_tables": true})",
       {"sort-threads128-tiles16-recount"},
       {600},
       0},
      {"Aligned",
       R"({"kernel": "sort", "experts": 50, "top_k": 6, "sort": "aligned", "sort_map": "drop", "sort_local_experts": 13,
           "ids_dtype": "i64"})",
       {"sort-threads128-tiles16-few32", "sort-threads256-tiles16-recount-few4"},
       {29, 1, 4, 33, 400}},
      {"Masked",
       R"({"kernel": "sort", "experts": 150, "top_k": 6, "sort": "masked"})",
       {"sort-threads128-tiles16-few32", "sort-threads256-tiles16-recount-few4"},
       {29, 1, 4, 33, 400}},
      // Rows straddle the tiles, and the last node is not full.
      {"Ranks",
       R"({"kernel": "sort", "experts": 132, "top_k": 11, "sort": "ranks", "sort_ranks": 44, "ids_dtype": "i64"})",
       {"sort-threads128-tiles16-few16", "sort-threads256-tiles16-recount"},
       {13, 1, 17, 400}},
  };
}

std::vector<Scenario> large() {
  const std::vector<const char *> sorts = {"sort-threads256-tiles64", "sort-threads1024-tiles256",
                                           "sort-threads512-tiles32-recount"};
  return {
      {"SortOf1023", R"({"kernel": "sort", "experts": 1023, "top_k": 8})", sorts, {3, 4096, 4097}},
      {"SortOf1024", R"({"kernel": "sort", "experts": 1024, "top_k": 8, "sort": "ragged"})", sorts, {3, 4096, 4097}},
      {"SortOf4096", R"({"kernel": "sort", "experts": 4096, "top_k": 8, "sort_map": "drop"})", sorts, {3, 20000}},
      {"WidestSort", R"({"kernel": "sort", "experts": 4096, "top_k": 128, "sort": "ragged"})", sorts, {256, 257}},
      {"AlignedFor256", R"({"kernel": "sort", "experts": 256, "top_k": 8, "sort": "aligned"})", {}, {1, 16, 128, 4097}},
      {"MaskedForOneRank",
       R"({"kernel": "sort", "experts": 256, "top_k": 8, "sort": "masked", "sort_map": "drop",
           "sort_local_experts": 32})",
       {},
       {1, 16, 128, 4097}},
      {"LongestBlockTables",
       R"({"kernel": "sort", "experts": 32, "top_k": 4, "sort": "ragged", "sort_positions": true,
           "sort_block_tables": true})",
       sorts,
       {131072, 3, 4096}},
      {"MostRanks",
       R"({"kernel": "sort", "experts": 4096, "top_k": 8, "sort": "ranks", "sort_ranks": 256})",
       sorts,
       {3, 4097}},
      {"SortByBuckets", R"({"kernel": "sort", "experts": 256, "top_k": 8, "sort": "ragged"})", {}, edge_rows()},
  };
}

void expect_lopsided_ids_are_sorted(const Plan &plan, const Device &device, std::int64_t rows) {
  const SortSpec &spec = *plan.spec().as<SortSpec>();
  Tensors inputs = sample_inputs(spec, rows, Sample::Ordinary, 7);
  for (const int id : {spec.experts - 1, spec.experts}) {
    inputs["ids"] = Tensor::of(spec.ids_dtype, {rows, spec.top_k}, std::vector<double>(rows * spec.top_k, id));
    EXPECT_TRUE(routes_right(spec, inputs, run_plan(plan, device, inputs))) << "every id is " << id;
  }
}

void expect_a_longer_length_is_filled(const Plan &plan, const Device &device, std::int64_t rows) {
  const Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Hard, 8);
  const DeviceCall call(plan.spec(), device, inputs);
  Frame frame = call.frame();
  const auto value = [&](std::string_view name) -> ArgumentValue & { return frame[plan.signature().at(name).slot]; };
  const std::int64_t length = value("sorted_length").integer() + 1001;
  value("sorted_length").set(length);
  Tensors longer;
  for (const char *name : {"sorted_ids", "expert_ids", "m_indices"})
    if (const Argument *output = plan.signature().find(name))
      longer[name] = Tensor::zeros(DType::I32, output->shape_in(frame));
  std::map<std::string, std::shared_ptr<void>> memory;
  for (const auto &[name, zeros] : longer) {
    memory[name] = device.allocate(zeros.bytes.size());
    overwrite(device, memory[name].get(), zeros);
    value(name).set(memory[name].get());
  }
  plan.launch(frame, nullptr);
  for (auto &[name, tensor] : longer)
    device.copy(tensor.bytes.data(), memory[name].get(), tensor.bytes.size());
  longer.merge(call.outputs());
  EXPECT_TRUE(routes_right(plan.spec(), inputs, longer));
}

Spec draft(Dice &dice, const Sizes &most) {
  return with_sort(dice, SortSpec{.experts = random_size(dice, most.experts),
                                  .top_k = random_size(dice, 2 * kMostTopK),
                                  .ids_dtype = id_type(dice),
                                  .weights_dtype = float_type(dice),
                                  .pdl = dice.chance(0.7)});
}

KindCases cases() {
  return {.kind = "sort",
          .args = args_struct<SortArgs>(),
          .small = small(),
          .large = large(),
          .promises = {{"SortsLopsidedIds", expect_lopsided_ids_are_sorted}, fills_a_longer_length()},
          .drafts = {{"sort", draft}}};
}

const Registration registration(cases);

} // namespace

Promise fills_a_longer_length() {
  return {"FillsALongerLength", expect_a_longer_length_is_filled,
          [](const Spec &spec) { return spec->signature().find("sorted_length") != nullptr; }};
}

} // namespace moegen::test
