// A block's product, a slice for each warp.
#pragma once

#include "gate/lines.cuh"

namespace moe {

// Each warp's sums, in shared memory. The pitch keeps a warp's stores in different banks.
template <class G> struct SliceSums {
  static constexpr int kPitch = G::kTileExperts + 4;
  static constexpr int kSlice = 8 * G::kRowLines * kPitch;
  float *own;        // the first that this thread writes
  const float *read; // and the first that it adds up
};

// Called by: every thread of a block, once.
// Shared memory: the sums.
// Barriers: none.
template <class G> MOE_FN SliceSums<G> locate_slices() {
  using Sums = SliceSums<G>;
  __shared__ float sums[G::kWarps * Sums::kSlice];
  return {ahead_in_shared(sums + G::warp() * Sums::kSlice + 2 * G::quarter() * Sums::kPitch + G::line()),
          ahead_in_shared(sums + thread_index() / G::kTileExperts * Sums::kPitch + thread_index() % G::kTileExperts)};
}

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
    return G::kHasLesserTerms ? add(most, add(lesser[0][i], lesser[1][i])) : most;
  }
};

// Called by: every thread of a block, once.
// Shared memory: writes `slices`.
// Barriers: one of the block, after which any thread may read the sums.
template <class G, class W, class Hidden>
MOE_FN void project(const SliceSums<G> &slices, const GateWeights<G, W> &weights, const Hidden &hidden) {
  constexpr int kExpertTiles = kCeilDiv<G::kTileExperts, 16>;
  Fragment<G> fragments[G::kRowLines][kExpertTiles];
#pragma unroll 1
  for (int step = 0; step < G::kSteps; ++step) {
    const auto x = hidden.template load</*IsIdle=*/G::kHasWholeSlices>(step);
    const auto w = step == 0 ? weights.first : weights.source.load(step);
    Terms<G::kWeightTerms> terms[4][2 * kExpertTiles] = {};
#pragma unroll
    for (int i = 0; i < G::kTileExperts / 2; ++i)
      terms[i % 4][i / 4] = split<G::kWeightTerms>(w.at[i / 4][i % 4]);
    if constexpr (G::kWeightTerms > 1) { // they are split while the hidden states are on their way
#pragma unroll
      for (int i = 0; i < G::kTileExperts / 2; ++i)
        terms[i % 4][i / 4].settle();
      keep_order();
    }
#pragma unroll
    for (int i = 0; i < 4 * kExpertTiles; ++i) {
      const int tile = i % kExpertTiles;
      const int chunk = i / kExpertTiles;
#pragma unroll
      for (int rows = 0; rows < G::kRowLines; ++rows)
        fragments[rows][tile].multiply_add(terms[chunk][2 * tile], terms[chunk][2 * tile + 1],
                                           split<G::kHiddenTerms>(x.at[rows][chunk]));
    }
  }
  const bool has_slice =
      G::kHidden % (G::kWarps * G::kSteps * G::kStep) == 0 || G::first_column() - 8 * G::quarter() < G::kHidden;
#pragma unroll
  for (int rows = 0; rows < G::kRowLines; ++rows) {
#pragma unroll
    for (int i = 0; i < G::kTileExperts / 4; ++i)
      slices.own[(8 * rows + i % 2) * slices.kPitch + i / 2 * 8] = has_slice ? fragments[rows][i / 4].sum(i % 4) : 0.0F;
  }
  sync_block();
}

} // namespace moe
