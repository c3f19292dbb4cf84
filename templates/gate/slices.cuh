// A block's product, a slice for each warp.
#pragma once

#include "gate/lines.cuh"

namespace moe {

// Each warp's sums, in shared memory. The pitch keeps a warp's stores in different banks.
template <class G> struct SliceSums {
  float at[G::kWarps][8 * G::kRowLines][G::kTileExperts + 4];
};

// One instruction multiplies 16 experts by 8 rows over 16 columns, k. The lane of line l and quarter q holds:
//                       k = 2q, 2q + 1   k = 2q + 8, 2q + 9      row 2q    row 2q + 1
//   expert l            a[0]             a[2]                    sums[0]   sums[1]
//   expert l + 8        a[1]             a[3]                    sums[2]   sums[3]
//   row l               b[0]             b[1]
// Any column can play any k, if both operands agree, so chunks go in as they were loaded. Lane 6 has l = 1 and q = 2.
// Its first chunk is columns 16 to 23 of the step, of which 16 to 19 play k = 4, 5, 12 and 13 in one instruction, and
// 20 to 23 in another. It ends with the sums of experts 1 and 9 for rows 4 and 5.
template <class G> struct Fragment {
  float leading[2][4] = {}; // two chains, to halve the wait for each other
  float lesser[2][4] = {};  // the products of lesser terms, which would lose their last bits beside those

  MOE_FN void multiply_add(const Terms<G::kWeightTerms> &lower, const Terms<G::kWeightTerms> &upper,
                           const Terms<G::kHiddenTerms> &hidden) {
#pragma unroll
    for (int i = 0; i < 2 * G::kCandidates; ++i) {
      const int product = i / 2;
      const int word = i % 2 * 2;
      if (!G::has(product))
        continue;
      const u32(&low)[4] = lower.at[G::weight_term(product)].at;
      const u32(&high)[4] = upper.at[G::weight_term(product)].at;
      const u32(&x)[4] = hidden.at[G::hidden_term(product)].at;
      const u32 a[4] = {low[word], high[word], low[word + 1], high[word + 1]};
      const u32 b[2] = {x[word], x[word + 1]};
      G::multiply_add(product + 1 == G::kCandidates ? leading[i % 2] : lesser[i % 2], a, b);
    }
  }
  MOE_FN float sum(int i) const {
    const float most = add(leading[0][i], leading[1][i]);
    return G::kSplits ? add(most, add(lesser[0][i], lesser[1][i])) : most;
  }
};

// Called by: every thread of a block, once.
// Shared memory: a SliceSums, which it returns.
// Barriers: one of the block, after which any thread may read the sums.
template <class G, class W, class Hidden>
MOE_FN const SliceSums<G> *project(const GateWeights<G, W> &weights, const Hidden &hidden) {
  constexpr int kExpertTiles = kCeilDiv<G::kTileExperts, 16>;
  __shared__ SliceSums<G> slices;
  Fragment<G> fragments[G::kRowLines][kExpertTiles];
#pragma unroll 1
  for (int step = 0; step < G::kSteps; ++step) {
    const auto x = hidden.load(step);
    const auto w = step == 0 ? weights.first : weights.source.load(step);
#pragma unroll
    for (int i = 0; i < 4 * kExpertTiles; ++i) {
      const int tile = i % kExpertTiles;
      const int chunk = i / kExpertTiles;
      const auto lower = split<G::kWeightTerms>(w.at[2 * tile][chunk]);
      Terms<G::kWeightTerms> upper = {};
      if constexpr (G::kTileExperts > 8)
        upper = split<G::kWeightTerms>(w.at[2 * tile + 1][chunk]);
#pragma unroll
      for (int rows = 0; rows < G::kRowLines; ++rows)
        fragments[rows][tile].multiply_add(lower, upper, split<G::kHiddenTerms>(x.at[rows][chunk]));
    }
  }
#pragma unroll
  for (int rows = 0; rows < G::kRowLines; ++rows) {
#pragma unroll
    for (int i = 0; i < G::kTileExperts / 4; ++i)
      slices.at[G::warp()][8 * rows + 2 * G::quarter() + i % 2][i / 2 * 8 + G::line()] =
          fragments[rows][i / 4].sum(i % 4);
  }
  sync_block();
  return &slices;
}

} // namespace moe
