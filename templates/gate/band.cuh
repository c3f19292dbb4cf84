// One slice of a band: 64 experts times a tile's rows. Either way of multiplying gives the same bits on one GPU.
#pragma once

#include "gate/tensor_turns.cuh"

namespace moe {

// Sum i of a lane is for expert 16 * warp + lane / 4 * 2 + i / 2 % 2, and row i / 4 * 8 + lane % 4 * 2 + i % 2.
template <class G> using BandSums = float[G::kTileRows / 2];

// This warp's 16 experts, for each term and each step of 16 columns.
template <class G> struct WeightFragments {
  u32 at[G::kWeightTerms][4][4];

  MOE_FN explicit WeightFragments(const u8 *band) {
    const u32 lane = thread_index() % 32;
    const u32 first = thread_index() % 128 / 32 * 16;
    if constexpr (G::kHasRawWeights) {
#pragma unroll
      for (u32 i = 0; i < 16; ++i) {
        const u8 *chunk =
            band + i / 8 * G::kWeightBytes + G::offset(first + lane / 4 * 2 + i % 2, (i & 6) + lane % 4 / 2);
        auto pair = reinterpret_cast<const Vector<f32, 2> *>(chunk)[lane % 2];
#pragma unroll
        for (auto &term : at)
          term[i / 4][i % 4] = ahead(take_term(pair.at));
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4 * G::kWeightTerms; ++i)
        load_fragments(at[i / 4][i % 4],
                       band + i / 4 * G::kWeightBytes + G::offset(first + lane % 16, i % 4 * 2 + lane / 16));
    }
  }
};

// `weights(term, step)` is a place in shared memory, or a fragment.
template <class G, int Product = 0, bool Adds = false, class Weights>
MOE_FN void start_products(BandSums<G> &sums, const Weights &weights, const u8 *hidden) {
  if constexpr (G::has(Product)) {
    const u8 *b = hidden + G::hidden_term(Product) * G::kHiddenBytes;
    start_product<G::kIsF16, Adds>(sums, weights(G::weight_term(Product), 0), b, 0);
#pragma unroll
    for (int step = 1; step < 4; ++step)
      start_product<G::kIsF16, true>(sums, weights(G::weight_term(Product), step), b, step);
  }
  if constexpr (Product + 1 < G::kCandidates)
    start_products<G, Product + 1, Adds || G::has(Product)>(sums, weights, hidden);
}

template <class G, class Weights>
MOE_FN void start_in_turn(BandSums<G> &scratch, const Weights &weights, const u8 *hidden, TensorTurns<G> &turns) {
  turns.take([&] {
    begin_products(scratch);
    start_products<G>(scratch, weights, hidden);
    commit_products();
  });
}

template <class G>
MOE_FN void start_band(BandSums<G> &scratch, const u8 *weights, const u8 *hidden, TensorTurns<G> &turns) {
  if constexpr (G::kHasRawWeights) {
    const WeightFragments<G> a(weights);
    keep_order();
    start_in_turn<G>(scratch, [&](int term, int step) -> const u32(&)[4] { return a.at[term][step]; }, hidden, turns);
  } else {
    start_in_turn<G>(scratch, [&](int term, int /*step*/) { return weights + term * G::kWeightBytes; }, hidden, turns);
  }
}

// `Later` bands have been started since this one.
template <class G, int Later> MOE_FN void finish_band(BandSums<G> &totals, BandSums<G> &scratch) {
  end_products<Later>(scratch);
#pragma unroll
  for (int i = 0; i < G::kTileRows / 2; ++i)
    totals[i] = add(totals[i], scratch[i]);
}

template <class G> MOE_FN void add_by_warp(BandSums<G> &totals, const u8 *weights, const u8 *hidden) {
  const u32 lane = thread_index() % 32;
  const WeightFragments<G> a(weights);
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
      G::multiply_add(sums, a.at[G::weight_term(i / 4)][i % 4], step);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      totals[first / 2 + i] = add(totals[first / 2 + i], sums[i]);
  }
}

} // namespace moe
