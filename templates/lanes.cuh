// Exchanges among the lanes of one row.
#pragma once

#include "layout.cuh"

namespace moe {

template <class L> MOE_FN u32 from_lane(u32 x, u32 lane) {
  return L::kLanes == 1 ? x : shuffle(x, static_cast<int>(lane), L::kLanes);
}
template <class L> MOE_FN float from_lane(float x, u32 lane) { return float_of(from_lane<L>(bits_of(x), lane)); }
MOE_FN float shuffle_xor(float x, int mask) { return float_of(shuffle_xor(bits_of(x), mask)); }

template <class L> MOE_FN u32 row_max(u32 x) {
  if constexpr (L::kLanes == 32) {
    return warp_max(x);
  } else {
#pragma unroll
    for (int mask = L::kLanes / 2; mask > 0; mask /= 2)
      x = max(x, shuffle_xor(x, mask));
    return x;
  }
}

template <class L> MOE_FN u32 row_sum(u32 x) {
  if constexpr (L::kLanes == 32) {
    return warp_sum(x);
  } else {
#pragma unroll
    for (int mask = L::kLanes / 2; mask > 0; mask /= 2)
      x += shuffle_xor(x, mask);
    return x;
  }
}

// The sum over this lane and those before it.
template <class L> MOE_FN u32 running_sum(u32 x) {
#pragma unroll
  for (int distance = 1; distance < L::kLanes; distance *= 2) {
    const u32 before = shuffle_up(x, distance, L::kLanes);
    x += L::lane() >= static_cast<u32>(distance) ? before : 0;
  }
  return x;
}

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
