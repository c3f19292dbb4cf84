// A factor for each weight.
#pragma once

#include "route/values.cuh"

namespace moe {

// NaN becomes 0.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, float, K> multiply(Columns<L, float, K> x, const Columns<L, float, K> &by) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = nan_to_zero(mul(x.at[slot], by.at[slot]));
  return x;
}

} // namespace moe
