// The sum of a row's columns.
#pragma once

#include "core/lanes.cuh"
#include "route/values.cuh"

namespace moe {

// Adds the upper half to the lower until one value is left.
template <int Count> MOE_FN float fold_halves(const float (&terms)[Count]) {
  if constexpr (Count == 1) {
    return terms[0];
  } else {
    constexpr int kHalf = kNextPowerOfTwo<Count> / 2;
    float sums[kHalf];
#pragma unroll
    for (int i = 0; i < kHalf; ++i)
      sums[i] = i + kHalf < Count ? add(terms[i], terms[(i + kHalf) % Count]) : terms[i];
    return fold_halves(sums);
  }
}

// Every layout adds in the order of fold_halves over the columns, so every layout gives the same bits.
// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <class L, int Count> MOE_FN float column_sum(const Columns<L, float, Count> &x) {
  if constexpr (L::kLanes == 32 && Count <= 16) {
    // Independent shuffles overlap, where a tree's would wait for each other.
    float terms[Count];
#pragma unroll
    for (int column = 0; column < Count; ++column)
      terms[column] = from_lane<L>(x.at[0], column);
    return fold_halves(terms);
  } else {
    constexpr int kSlots = Columns<L, float, Count>::kSlots;
    float terms[kSlots];
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot)
      terms[slot] = x.holds(slot) ? x.at[slot] : -0.0F; // adding -0 changes nothing, not even a zero's sign
    float sum = fold_halves(terms);
#pragma unroll
    for (int mask = kMin<L::kLanes, kNextPowerOfTwo<Count>> / 2; mask > 0; mask /= 2)
      sum = add(sum, shuffle_xor(sum, mask));
    // Lanes beyond the columns were left out of the tree.
    return L::kLanes > kNextPowerOfTwo<Count> ? from_lane<L>(sum, 0) : sum;
  }
}

} // namespace moe
