// From the winners' scores to their weights.
#pragma once

#include "lanes.cuh"

namespace moe {

// NaN becomes 0. With the clamp, the sum of 64 scores still has a reciprocal.
template <class L, int K> MOE_FN Columns<L, float, K> make_finite(Columns<L, float, K> x) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = is_nan(x.at[slot]) ? 0.0F : min(max(x.at[slot], -0x1p119F), 0x1p119F);
  return x;
}

template <class L, int K> MOE_FN Columns<L, float, K> scale(Columns<L, float, K> x, float factor) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = mul(x.at[slot], factor);
  return x;
}

// NaN becomes 0.
template <class L, int K> MOE_FN Columns<L, float, K> multiply(Columns<L, float, K> x, const Columns<L, float, K> &by) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = nan_to_zero(mul(x.at[slot], by.at[slot]));
  return x;
}

// A divisor too small to have a reciprocal counts as 0, and leaves the weights as they are. Scores that can be
// `Denormal` are first scaled out of that range.
template <bool Denormal, class L, int K>
MOE_FN Columns<L, float, K> renormalize(Columns<L, float, K> x, float epsilon) {
  float divisor = add(column_sum(x), epsilon);
  if constexpr (Denormal) {
    const float boost = divisor > 0.0F && divisor < 0x1p-126F ? 0x1p24F : 1.0F;
    x = scale(x, boost);
    divisor = mul(divisor, boost);
  }
  return scale(x, abs(divisor) < 0x1p-126F ? 1.0F : fast_reciprocal(divisor));
}

} // namespace moe
