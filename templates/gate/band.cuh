// One slice of a band: 64 experts times a tile's rows. Either way of multiplying gives the same bits on one GPU.
#pragma once

#include "gate/tile_layout.cuh"

namespace moe {

// Sum i of a lane is for expert 16 * warp + lane / 4 + i / 2 % 2 * 8, and row i / 4 * 8 + lane % 4 * 2 + i % 2.
template <class G> using BandSums = float[G::kTileRows / 2];

template <class G, int Product = 0, bool Adds = false>
MOE_FN void start_products(BandSums<G> &sums, const u8 *weights, const u8 *hidden) {
  if constexpr (G::has(Product)) {
    const u8 *a = weights + G::weight_term(Product) * G::kWeightBytes;
    const u8 *b = hidden + G::hidden_term(Product) * G::kHiddenBytes;
    start_product<G::kIsF16, Adds>(sums, a, b, 0);
#pragma unroll
    for (int step = 1; step < 4; ++step)
      start_product<G::kIsF16, true>(sums, a, b, step);
  }
  if constexpr (Product + 1 < G::kCandidates)
    start_products<G, Product + 1, Adds || G::has(Product)>(sums, weights, hidden);
}

template <class G>
MOE_FN void add_by_warpgroup(BandSums<G> &totals, BandSums<G> &scratch, const u8 *weights, const u8 *hidden) {
  begin_products(scratch);
  start_products<G>(scratch, weights, hidden);
  end_products(scratch);
#pragma unroll
  for (int i = 0; i < G::kTileRows / 2; ++i)
    totals[i] = add(totals[i], scratch[i]);
}

template <class G> MOE_FN void add_by_warp(BandSums<G> &totals, const u8 *weights, const u8 *hidden) {
  const u32 lane = thread_index() % 32;
  u32 a[G::kWeightTerms][4][4];
#pragma unroll
  for (int i = 0; i < 4 * G::kWeightTerms; ++i)
    load_fragments(a[i / 4][i % 4], weights + i / 4 * G::kWeightBytes +
                                        G::offset(thread_index() % 128 / 32 * 16 + lane % 16, i % 4 * 2 + lane / 16));
#pragma unroll
  for (int first = 0; first < G::kTileRows; first += 8) {
    u32 b[G::kHiddenTerms][2][4];
#pragma unroll
    for (int i = 0; i < 2 * G::kHiddenTerms; ++i)
      load_fragments(b[i / 2][i % 2],
                     hidden + i / 2 * G::kHiddenBytes + G::offset(first + lane % 8, i % 2 * 4 + lane / 8));
    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < 4 * G::kCandidates; ++i) {
      if (!G::has(i / 4))
        continue;
      const u32(&two_steps)[4] = b[G::hidden_term(i / 4)][i % 4 / 2];
      const u32 step[2] = {two_steps[i % 2 * 2], two_steps[i % 2 * 2 + 1]};
      G::multiply_add(sums, a[G::weight_term(i / 4)][i % 4], step);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      totals[first / 2 + i] = add(totals[first / 2 + i], sums[i]);
  }
}

} // namespace moe
