// A block's part of one sequence's sums. A sequence's warps take turns at its rows.
#pragma once

#include "backward/slopes.cuh"
#include "balance/layout.cuh"
#include "core/indices.cuh"
#include "core/intrinsics/atomic.cuh"

namespace moe {

template <class L> struct SequencePart {
  i64 rows;
  u32 sequence;
  u32 first; // this warp's first position
  u32 step;

  // The same for all of a warp's lanes. It does not exist if it is padding.
  template <class... Guard> MOE_FN Row row_at(u32 position, const Guard *...guard) const {
    const u32 index = L::row_at(sequence, position, rows);
    return {index, index < rows && !is_padding_row({index, true}, guard...)};
  }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L> MOE_FN SequencePart<L> this_part(i64 rows) {
  const u32 parts = block_count() / L::kSequences;
  return {rows, block_index() / parts, block_index() % parts * L::kRowsPerBlock + L::row_in_block(),
          parts * L::kRowsPerBlock};
}

template <class L> struct WarpSums {
  PerExpert<L> probabilities;
  float squares; // of each row's logsumexp
};

// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <auto Score, class L, class T, class... Guard>
MOE_FN WarpSums<L> sum_probabilities(SequencePart<L> part, const T *logits, i64 row_stride, const Guard *...guard) {
  WarpSums<L> sums = {};
  for (u32 position = part.first; position < L::length(part.rows); position += part.step) {
    const Row row = part.row_at(position, guard...);
    if (!row.exists)
      continue;
    PerExpert<L> x = lower_nan<L>(load_logits<L>(row, logits, row_stride));
    if constexpr (L::kIsSoftmax || L::kZLoss) {
      const Softmax softmax = sum_softmax(x);
      if constexpr (L::kZLoss)
        sums.squares = fma(logsumexp(softmax), logsumexp(softmax), sums.squares);
      if constexpr (L::kIsSoftmax)
        x = softmax_at<L>(x, softmax);
    }
    if constexpr (!L::kIsSoftmax) {
      x = values_at<Score>(x);
      normalize(x);
    }
#pragma unroll
    for (int slot = 0; slot < L::kSlots; ++slot)
      sums.probabilities.at[slot] = add(sums.probabilities.at[slot], x.at[slot]);
  }
  return sums;
}

// The block's warps add their sums to `totals`, one after another.
template <class L> MOE_FN void add_in_turn(const WarpSums<L> &sums, float (&totals)[L::kExperts + 1]) {
  for (u32 warp = 0; warp < L::kRowsPerBlock; ++warp) {
    if (warp == L::row_in_block()) {
#pragma unroll
      for (int slot = 0; slot < L::kSlots; ++slot)
        if (L::holds(slot))
          totals[L::expert(slot)] = add(warp == 0 ? 0.0F : totals[L::expert(slot)], sums.probabilities.at[slot]);
      if (L::lane() == 0)
        totals[L::kExperts] = add(warp == 0 ? 0.0F : totals[L::kExperts], sums.squares);
    }
    sync_block();
  }
}

// Atomics only count, so the order of every float's sum is fixed.
// Called by: every thread of the block, once. Shared memory: two words an expert. Barriers: of the block.
template <class L, int K, class... Guard>
MOE_FN void store_part(SequencePart<L> part, const WarpSums<L> &sums, Indices ids, f32 *workspace,
                       const Guard *...guard) {
  constexpr u32 kThreads = 32 * L::kRowsPerBlock;
  __shared__ float totals[L::kExperts + 1];
  __shared__ int counts[L::kExperts];
  for (u32 e = thread_index(); e < L::kExperts; e += kThreads)
    counts[e] = 0;
  add_in_turn(sums, totals);
  // A warp's lanes share the slots of all its rows.
  for (u32 slot = L::lane(); part.first + slot / K * part.step < L::length(part.rows); slot += 32) {
    const Row row = part.row_at(part.first + slot / K * part.step, guard...);
    const i64 id = row.exists ? ids[i64{row.index} * K + slot % K] : -1;
    if (static_cast<u64>(id) < L::kExperts)
      atomic_add(&counts[id], 1);
  }
  sync_block();
  f32 *own = workspace + u64{block_index()} * L::kPartWords;
  for (u32 e = thread_index(); e < L::kExperts; e += kThreads) {
    own[e] = totals[e];
    own[L::kExperts + e] = float_of(counts[e]);
  }
  if (thread_index() == 0)
    own[L::kPartWords - 1] = totals[L::kExperts];
}

} // namespace moe
