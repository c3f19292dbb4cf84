// Dropped groups that still compete.
#pragma once

#include "route/expert_set.cuh"
#include "route/values.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int Run> MOE_FN PerExpert<L> zero_outside(PerExpert<L> keys, const ExpertSet<L, Run> &kept) {
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    keys.at[slot] = kept.has(slot) ? keys.at[slot] : 0.0F;
  return keys;
}

} // namespace moe
