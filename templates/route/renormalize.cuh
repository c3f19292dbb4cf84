// Weights that sum to 1.
#pragma once

#include "core/intrinsics/fast_exp.cuh"
#include "route/scale.cuh"

namespace moe {

// A divisor too small to have a reciprocal counts as 0, and leaves the weights as they are. Scores that can be
// `Denormal` are first scaled out of that range.
// Called by: any thread. Shared memory: none. Barriers: none.
template <bool Denormal, class L, int K>
MOE_FN Columns<L, float, K> renormalize(Columns<L, float, K> x, float sum, float epsilon) {
  float divisor = add(sum, epsilon);
  if constexpr (Denormal) {
    const float boost = divisor > 0.0F && divisor < 0x1p-126F ? 0x1p24F : 1.0F;
    x = scale(x, boost);
    divisor = mul(divisor, boost);
  }
  return scale(x, abs(divisor) < 0x1p-126F ? 1.0F : fast_reciprocal(divisor));
}

} // namespace moe
