#include "Kernel/Spec.h"

#include "Common/Assertions.h"
#include "Kinds/Activation/Spec.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Chain.h"

namespace moegen::test {
namespace {

constexpr const char *kGate = R"({"kernel": "gate", "experts": 8, "hidden_size": 64})";
constexpr const char *kSort = R"({"kernel": "sort", "experts": 8, "top_k": 2})";
constexpr const char *kActivation = R"({"kernel": "activation", "width": 64})";
constexpr const char *kRouter = R"({"experts": 8, "top_k": 2})";

Spec spec_of(const char *base, const char *changes = "{}") {
  Json fields = parse_json(base);
  fields.update(parse_json(changes));
  return spec_from_json(fields);
}

TEST(SpecOfAnyKind, EachKindSurvivesJson) {
  for (const Spec &spec :
       std::vector<Spec>{GateSpec{7, 16, DType::F16, DType::F32, DType::BF16, false, true},
                         SortSpec{4096, 128, Sort::Ragged, SortMap::Drop, DType::I64, DType::F16, false},
                         ActivationSpec{Formula::Swigluoai, 3, DType::F32, false, 1.5, -2, 0},
                         ActivationSpec{.formula = Formula::Situ, .width = 1 << 24, .gate_cap = 1, .up_cap = 2}}) {
    EXPECT_TRUE(spec_from_json(spec_to_json(spec)) == spec) << spec_to_json(spec);
    EXPECT_TRUE(spec_from_json(changed_fields(spec)) == spec) << changed_fields(spec);
  }
}

TEST(SpecOfAnyKind, FaultsAreRefusedByName) {
  struct Fault {
    const char *base;
    const char *changes;
    const char *message;
  };
  const std::vector<Fault> faults = {
      {kGate, R"({"kernel": "gemm"})", "kernel must be one of"},
      {kGate, R"({"top_k": 2})", "unknown field 'top_k' of kernel: gate"},
      {kGate, R"({"hidden_size": 0})", "hidden_size is required"},
      {kGate, R"({"hidden_size": 68})", "multiple of 8"},
      {kGate, R"({"hidden_size": 1048584})", "hidden_size"},
      {kGate, R"({"experts": 4097})", "experts"},
      {kGate, R"({"hidden_dtype": "i32"})", "hidden_dtype"},
      {kGate, R"({"gate_dtype": "f16"})", "gate_dtype must be f32 or"},
      {kGate, R"({"logits_dtype": "i32"})", "logits_dtype"},
      {kSort, R"({"experts": 4097})", "experts"},
      {kSort, R"({"top_k": 129})", "top_k"},
      {kSort, R"({"sort": "none"})", "sort must be blocks, ragged"},
      {kSort, R"({"sort_block_tables": true})", "sort_block_tables needs sort: ragged"},
      {kSort, R"({"sort_local_experts": 4})", "sort_local_experts needs sort_map: drop"},
      {kSort, R"({"sort_map": "drop", "sort_local_experts": 9})", "sort_local_experts must be"},
      {kSort, R"({"sort_ranks": 2})", "sort_ranks needs sort: ranks"},
      {kSort, R"({"sort": "ranks"})", "sort_ranks must be"},
      {kSort, R"({"sort": "ranks", "sort_ranks": 3})", "must divide the 8 experts"},
      {kSort, R"({"sort": "ranks", "sort_ranks": 2, "sort_map": "drop"})", "cannot go with a sort_map"},
      {kSort, R"({"sort": "ranks", "sort_ranks": 2, "sort_positions": true})", "places no slots"},
      {kRouter, R"({"sort_positions": true})", "need a sort"},
      {kSort, R"({"sort": "ragged", "sort_map": "mark"})", "mark needs sort: blocks"},
      {kSort, R"({"ids_dtype": "f32"})", "ids_dtype"},
      {kActivation, R"({"width": 0})", "width is required"},
      {kActivation, R"({"width": 16777217})", "width"},
      {kActivation, R"({"formula": "tanh"})", "formula must be one of"},
      {kActivation, R"({"dtype": "i32"})", "dtype"},
      {kActivation, R"({"limit": 7})", "silu_and_mul has no limit"},
      {kActivation, R"({"formula": "swiglustep", "limit": 0})", "limit must be above 0"},
      {kActivation, R"({"formula": "situ", "up_cap": -1})", "up_cap must be above 0"},
      {kActivation, R"({"formula": "situ", "up_cap": 3e38})", "up_cap must be at most"},
      {kActivation, R"({"formula": "swigluoai", "alpha": 1e39})", "alpha must be a finite f32"},
      {kRouter, R"({"width": 8})", "unknown field 'width' of kernel: router"},
      {kRouter, R"({"hidden_size": 12})", "multiple of 8"},
      {kRouter, R"({"gate_dtype": "f32"})", "need a hidden_size"},
      {kRouter, R"({"sort_map": "drop"})", "need a sort"},
      {kRouter, R"({"sort": "blocks", "packed": true})", "cannot go with packed"},
      {kRouter, R"({"sort": "blocks", "remap": "replicas"})", "sort_experts must be given"},
      {kRouter, R"({"sort": "ragged", "shared_experts": 1, "shared_id": 99, "sort_experts": 99})", "drop shared"},
      {kRouter, R"({"sort": "blocks", "shared_experts": 2147483647})", "shared_experts must be"},
      {kRouter, R"({"sort": "blocks", "sort_experts": 4097})", "sort_experts"},
      {kRouter, R"({"sort": "blocks", "sort_experts": 1, "sort_map": "drop"})", "counts global ids"},
      {kRouter, R"({"experts": 4096, "groups": 4096, "hidden_size": 8})", "with a gate, groups"},
      {kRouter, R"({"sort": "blocks", "remap": "static", "sort_experts": 8, "sort_map": "drop"})", "fold the two maps"},
  };
  for (const Fault &fault : faults)
    EXPECT_TRUE(refuses(fault.message, [&] { spec_of(fault.base, fault.changes); })) << fault.changes;
}

TEST(SpecOfAnyKind, ARoutersSortCoversItsSharedExperts) {
  const SortSpec sort =
      sort_of(*spec_of(kRouter, R"({"sort": "ragged", "shared_experts": 2, "shared_id": 20})").as<RouterSpec>())
          .value();
  EXPECT_EQ(sort.experts, 22);
  EXPECT_EQ(sort.top_k, 4);
}

TEST(SpecOfAnyKind, ConstantsDoNotChangeTheKernel) {
  const Spec usual = spec_of(kActivation, R"({"formula": "swigluoai"})")->of_kernels();
  EXPECT_TRUE(spec_of(kActivation, R"({"formula": "swigluoai", "limit": 3, "beta": 0})")->of_kernels() == usual);
  EXPECT_FALSE(spec_of(kActivation, R"({"formula": "swigluoai", "dtype": "f16"})")->of_kernels() == usual);
}

TEST(SortedLength, LeavesRoomForEachExpertThatCanHaveASlot) {
  EXPECT_EQ(sorted_length(3, 4, 2), 7);
  EXPECT_EQ(sorted_length(256, 8, 16), 128);
  EXPECT_EQ(sorted_length(256, 0, 16), 0);
  EXPECT_EQ(aligned_length(3, 4, 2), 8);
  EXPECT_TRUE(refuses("block_size", [] { sorted_length(8, 8, 0); }));
  EXPECT_TRUE(refuses("block_size", [] { sorted_length(8, 8, 65537); }));
  EXPECT_TRUE(refuses("slots", [] { sorted_length(8, kMostSlots + 1, 1); }));
}

} // namespace
} // namespace moegen::test
