// One factor for all the weights.
#pragma once

#include "route/values.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, float, K> scale(Columns<L, float, K> x, float factor) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = mul(x.at[slot], factor);
  return x;
}

} // namespace moe
