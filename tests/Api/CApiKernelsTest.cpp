// The C ABI of the kinds besides the router, as far as it works with no GPU.
#include "Common/Assertions.h"
#include "moegen/c_api.h"
#include "moegen/moegen.h"

namespace moegen::test {
namespace {

using OwnedSpec = std::unique_ptr<moegen_spec, decltype(&moegen_spec_destroy)>;

OwnedSpec spec_of(const char *json) {
  moegen_spec *spec = nullptr;
  EXPECT_EQ(moegen_spec_from_json(json, &spec), MOEGEN_OK) << moegen_last_error();
  return {spec, moegen_spec_destroy};
}

std::string refusal(moegen_status status) {
  return status == MOEGEN_INVALID_INPUT ? moegen_last_error() : "no refusal";
}

TEST(CApiKernels, EachIsPreparedFromASpecOfItsOwnKind) {
  const OwnedSpec sort = spec_of(R"({"kernel": "sort", "experts": 8, "top_k": 2})");
  const OwnedSpec whole = spec_of(R"({"experts": 8, "top_k": 2, "hidden_size": 8, "sort": "blocks"})");
  moegen_router *router = nullptr;
  moegen_gate *gate = nullptr;
  moegen_sorter *sorter = nullptr;
  moegen_activation *activation = nullptr;
  EXPECT_TRUE(contains(refusal(moegen_router_prepare(sort.get(), 0, nullptr, &router)), "needs router"));
  EXPECT_TRUE(contains(refusal(moegen_gate_prepare(whole.get(), 0, nullptr, &gate)), "needs gate"));
  EXPECT_TRUE(contains(refusal(moegen_sorter_prepare(whole.get(), 0, nullptr, &sorter)), "needs sort"));
  EXPECT_TRUE(contains(refusal(moegen_activation_prepare(sort.get(), 0, nullptr, &activation)), "needs activation"));

  const moegen_prepare_options options = {.struct_size = sizeof(options), .schedule = "warp-rows4-vec1"};
  EXPECT_TRUE(contains(refusal(moegen_sorter_prepare(sort.get(), 0, &options, &sorter)), "is not of the form sort-"));
}

TEST(CApiKernels, ThoseOfTrainingTakeTheirOwnKindToo) {
  const OwnedSpec router = spec_of(R"({"experts": 8, "top_k": 2})");
  moegen_router_backward *backward = nullptr;
  moegen_balance *balance = nullptr;
  moegen_balance_backward *of_balance = nullptr;
  EXPECT_TRUE(
      contains(refusal(moegen_router_backward_prepare(router.get(), 0, nullptr, &backward)), "needs router_backward"));
  EXPECT_TRUE(contains(refusal(moegen_balance_prepare(router.get(), 0, nullptr, &balance)), "needs balance"));
  EXPECT_TRUE(contains(refusal(moegen_balance_backward_prepare(router.get(), 0, nullptr, &of_balance)),
                       "needs balance_backward"));
}

TEST(CApiKernels, AnUpdateKeepsTheKind) {
  const OwnedSpec spec = spec_of(R"({"kernel": "activation", "width": 8})");
  EXPECT_TRUE(contains(refusal(moegen_spec_update(spec.get(), R"({"kernel": "gate"})")), "must be activation"));
  ASSERT_EQ(moegen_spec_update(spec.get(), R"({"formula": "relu2"})"), MOEGEN_OK);
  EXPECT_STREQ(moegen_spec_json(spec.get()),
               moegen_spec_json(spec_of(R"({"kernel": "activation", "width": 8, "formula": "relu2"})").get()));
  EXPECT_TRUE(contains(moegen_spec_json(spec.get()), "relu2"));
}

TEST(CApiKernels, NullHandlesAreRefusedByName) {
  const moegen_gate_args gate = {.struct_size = sizeof(gate)};
  const moegen_sort_args sort = {.struct_size = sizeof(sort)};
  const moegen_activation_args activation = {.struct_size = sizeof(activation)};
  std::size_t bytes = 0;
  EXPECT_EQ(refusal(moegen_gate_launch(nullptr, &gate, nullptr)), "gate is null");
  EXPECT_EQ(refusal(moegen_sorter_launch(nullptr, &sort, nullptr)), "sorter is null");
  EXPECT_EQ(refusal(moegen_activation_launch(nullptr, &activation, nullptr)), "activation is null");
  EXPECT_EQ(refusal(moegen_gate_workspace_bytes(nullptr, 1, &bytes)), "gate is null");
  EXPECT_EQ(refusal(moegen_sorter_workspace_bytes(nullptr, 1, &bytes)), "sorter is null");
  EXPECT_EQ(moegen_gate_rows(nullptr), 0);
  EXPECT_EQ(moegen_router_gate_rows(nullptr), 0);
  moegen_gate_destroy(nullptr);
  moegen_sorter_destroy(nullptr);
  moegen_activation_destroy(nullptr);
}

TEST(CApiKernels, GivesTheSortedLength) {
  std::int64_t length = 0;
  EXPECT_EQ(moegen_sorted_length(3, 4, 2, &length), MOEGEN_OK);
  EXPECT_EQ(length, 7);
  EXPECT_EQ(moegen_aligned_length(3, 4, 2, &length), MOEGEN_OK);
  EXPECT_EQ(length, 8);
  EXPECT_TRUE(contains(refusal(moegen_sorted_length(3, 4, 0, &length)), "block_size"));
  EXPECT_EQ(refusal(moegen_sorted_length(3, 4, 2, nullptr)), "length is null");
}

TEST(CppApiKernels, ABadSpecIsRefusedBeforeAnyGpuIsLookedFor) {
  EXPECT_TRUE(refuses("hidden_size", [] { Gate({.experts = 8, .hidden_size = 12}, 0); }));
  EXPECT_TRUE(refuses("top_k", [] { Sorter({.experts = 8}, 0); }));
  EXPECT_TRUE(refuses("width", [] { Activation({}, 0); }));
  EXPECT_TRUE(refuses("top_k", [] { RouterBackward(RouterBackwardSpec::of({.experts = 8}), 0); }));
  EXPECT_TRUE(refuses("sequences", [] { Balance({.experts = 8, .top_k = 2, .sequences = 0}, 0); }));
  EXPECT_TRUE(refuses("top_k", [] { BalanceBackward({{.experts = 8}}, 0); }));
}

} // namespace
} // namespace moegen::test
