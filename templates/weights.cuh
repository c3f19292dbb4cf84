// From the winners' scores to their weights.
#pragma once

#include "lanes.cuh"

namespace moe {

// For scores that cannot be negative: NaN becomes 0, and infinity a number above every finite score.
template <class L, int K> MOE_FN Columns<L, float, K> make_finite(Columns<L, float, K> x) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = min(max(x.at[slot], 0.0F), 0x1p100F);
  return x;
}

template <class L, int K> MOE_FN Columns<L, float, K> scale(Columns<L, float, K> x, float factor) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = mul(x.at[slot], factor);
  return x;
}

// A divisor too small to have a reciprocal counts as 0, and leaves the weights as they are.
template <class L, int K> MOE_FN Columns<L, float, K> renormalize(const Columns<L, float, K> &x, float epsilon) {
  const float divisor = add(column_sum(x), epsilon);
  return scale(x, abs(divisor) < 0x1p-126F ? 1.0F : fast_reciprocal(divisor));
}

} // namespace moe
