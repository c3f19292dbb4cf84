// Softmax over a row's winners alone.
#pragma once

#include "route/column_sum.cuh"
#include "route/exp_below.cuh"

namespace moe {

// The first column holds the largest logit.
// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, float, K> softmax_of_winners(Columns<L, float, K> x) {
  const float top = from_lane<L>(x.at[0], 0);
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = exp_below(x.at[slot], top);
  const float share = fast_reciprocal(column_sum(x));
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = mul(x.at[slot], share);
  return x;
}

} // namespace moe
