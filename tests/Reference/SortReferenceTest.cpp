#include "Check/ArgumentTensors.h"
#include "Common/Assertions.h"
#include "Kinds/Sort/Spec.h"

namespace moegen::test {
namespace {

using Numbers = std::vector<double>;

class SortReference : public testing::Test {
protected:
  [[nodiscard]] Numbers output(const std::string &name) const {
    const Tensor tensor = Spec(spec)->reference(inputs).at(name);
    Numbers values(tensor.size());
    for (std::int64_t i = 0; i < tensor.size(); ++i)
      values[i] = tensor.number(i);
    return values;
  }
  void set_ids(const Numbers &ids) { inputs["ids"] = Tensor::of(DType::I64, {2, 2}, ids); }

  SortSpec spec = {.experts = 3, .top_k = 2, .ids_dtype = DType::I64};
  Tensors inputs = {{"ids", Tensor::of(DType::I64, {2, 2}, {0, -1, 2, 0})},
                    {"weights", Tensor::of(DType::F32, {2, 2}, {0.5, 0.25, 2, 4})},
                    {"expert_map", Tensor::of(DType::I32, {3}, {1, 3, 0})},
                    {"block_size", Tensor::of(DType::I64, {1}, {2})},
                    {"capacity", Tensor::of(DType::I64, {1}, {2})}};
};

TEST_F(SortReference, GivesKnownBlocks) {
  EXPECT_EQ(output("sorted_ids"), (Numbers{0, 3, 2, 4, 4, 4, 4}));
  EXPECT_EQ(output("expert_ids"), (Numbers{0, 2, -1, -1}));
  EXPECT_EQ(output("num_tokens_post_pad"), Numbers{4});
}

TEST_F(SortReference, GivesAKnownRaggedLayout) {
  spec.sort = Sort::Ragged;
  EXPECT_EQ(output("counts"), (Numbers{2, 0, 1}));
  EXPECT_EQ(output("offsets"), (Numbers{0, 2, 2, 3}));
  EXPECT_EQ(output("scatter"), (Numbers{0, 3, 2, -1}));
  EXPECT_EQ(output("gather"), (Numbers{0, 1, 1, -1}));
  EXPECT_EQ(output("sorted_weights"), (Numbers{0.5, 4, 2, 0}));
  EXPECT_EQ(output("routed_rows"), Numbers{3});
}

TEST_F(SortReference, GivesKnownPositions) {
  spec.sort_positions = true;
  inputs["block_size"].set(0, 3);
  EXPECT_EQ(output("positions"), (Numbers{0, -1, 3, 1}));
  spec.sort = Sort::Ragged;
  EXPECT_EQ(output("positions"), (Numbers{0, -1, 2, 1}));
}

TEST_F(SortReference, GivesAKnownAlignedLayout) {
  spec.sort = Sort::Aligned;
  set_ids({2, 0, 2, 2});
  EXPECT_EQ(output("m_indices"), (Numbers{0, -1, 2, 2, 2, -1, -1, -1}));
  EXPECT_EQ(output("counts"), (Numbers{1, 0, 3}));
  EXPECT_EQ(output("offsets"), (Numbers{0, 2, 2, 6}));
  EXPECT_EQ(output("ends"), (Numbers{1, 2, 5}));
  EXPECT_EQ(output("routed_rows"), Numbers{6});
  EXPECT_EQ(output("positions"), (Numbers{2, 0, 3, 4}));
}

TEST_F(SortReference, MaskedDropsTheLastSlotsOfAFullExpert) {
  spec.sort = Sort::Masked;
  set_ids({2, 0, 2, 2});
  EXPECT_EQ(output("counts"), (Numbers{1, 0, 2}));
  EXPECT_EQ(output("positions"), (Numbers{4, 0, 5, -1}));
}

TEST_F(SortReference, GivesKnownBlockTables) {
  spec = {.experts = 3, .top_k = 1, .sort = Sort::Ragged, .sort_block_tables = true};
  Numbers ids(18, 2);
  ids[5] = 0;
  inputs["ids"] = Tensor::of(DType::I32, {18, 1}, ids);
  inputs["weights"] = Tensor::zeros(DType::F32, {18, 1});
  EXPECT_EQ(output("block_offsets"), (Numbers{0, 1, 1, 3, 0, 1, 1, 2, 0, 1, 1, 2, 0, 1, 1, 2}));
  EXPECT_EQ(output("block_map"), (Numbers{0, 2, 65538, 0, 2, -1, 0, 2, -1, 0, 2, -1}));
}

TEST_F(SortReference, CountsARowOnceForEachRankAndNode) {
  spec = {.experts = 18, .top_k = 2, .sort = Sort::Ranks, .ids_dtype = DType::I64, .sort_ranks = 9};
  set_ids({0, 1, 17, 2});
  EXPECT_EQ(output("rank_counts"), (Numbers{1, 1, 0, 0, 0, 0, 0, 0, 1}));
  EXPECT_EQ(output("node_counts"), (Numbers{2, 1}));
  EXPECT_EQ(output("in_rank"), (Numbers{1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1}));
}

TEST_F(SortReference, ALocalIdPastTheLocalExpertsIsDropped) {
  spec = {.experts = 3,
          .top_k = 2,
          .sort = Sort::Ragged,
          .sort_map = SortMap::Drop,
          .ids_dtype = DType::I64,
          .sort_local_experts = 1};
  EXPECT_EQ(output("counts"), Numbers{1});
  EXPECT_EQ(output("scatter"), (Numbers{2, -1, -1, -1}));
}

TEST_F(SortReference, DropsStaleIdsAndPlacesRepeats) {
  spec.sort = Sort::Ragged;
  for (const double stale : {3.0, 0x1p31 - 1, 0x1p32 + 1}) {
    set_ids({stale, 2, 1, 1});
    EXPECT_EQ(output("scatter"), (Numbers{2, 3, 1, -1})) << stale;
  }
}

TEST_F(SortReference, DropSortsByLocalIds) {
  spec.sort_map = SortMap::Drop;
  set_ids({0, 1, 2, 0});
  EXPECT_EQ(output("sorted_ids"), (Numbers{2, 4, 0, 3, 4, 4, 4}));
  EXPECT_EQ(output("expert_ids"), (Numbers{0, 1, -1, -1}));
}

TEST_F(SortReference, MarkSortsByGlobalIds) {
  spec.sort_map = SortMap::Mark;
  set_ids({0, 1, 2, 0});
  EXPECT_EQ(output("sorted_ids"), (Numbers{0, 3, 1, 4, 2, 4, 4}));
  EXPECT_EQ(output("expert_ids"), (Numbers{1, -1, 0, -1}));
  EXPECT_EQ(output("num_tokens_post_pad"), Numbers{6});
}

TEST_F(SortReference, RejectsAnUnstableOrder) {
  Tensors outputs = Spec(spec)->reference(inputs);
  outputs["sorted_ids"] = Tensor::of(DType::I32, {7}, {3, 0, 2, 4, 4, 4, 4});
  EXPECT_EQ(check_outputs(spec, inputs, outputs).fault, "sorted_ids[0] is 3, expected 0");
}

TEST_F(SortReference, RejectsAnyChangedElement) {
  for (const Sort layout : {Sort::Blocks, Sort::Ragged, Sort::Aligned, Sort::Masked}) {
    spec.sort = layout;
    const Tensors right = Spec(spec)->reference(inputs);
    EXPECT_TRUE(routes_right(spec, inputs, right));
    for (const auto &[name, tensor] : right) {
      for (std::int64_t i = 0; i < tensor.size(); ++i) {
        Tensors wrong = right;
        wrong.at(name).set(i, 77);
        EXPECT_TRUE(contains(Spec(spec)->check(inputs, wrong, 1).fault.value_or(""), name)) << i;
      }
    }
  }
}

} // namespace
} // namespace moegen::test
