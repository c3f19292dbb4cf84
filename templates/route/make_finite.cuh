// Scores that are safe to add up.
#pragma once

#include "route/values.cuh"

namespace moe {

// NaN becomes 0. With the clamp, the sum of 64 scores still has a reciprocal.
MOE_FN float finite_score(float x) { return is_nan(x) ? 0.0F : min(max(x, -0x1p119F), 0x1p119F); }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, float, K> make_finite(Columns<L, float, K> x) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = finite_score(x.at[slot]);
  return x;
}

} // namespace moe
