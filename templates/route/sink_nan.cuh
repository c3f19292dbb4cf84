// Keys where a logit is NaN.
#pragma once

#include "route/values.cuh"

namespace moe {

// An expert whose logit is NaN ranks last, whatever its key was.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L> MOE_FN PerExpert<L> sink_nan(PerExpert<L> keys, const PerExpert<L> &logits) {
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    keys.at[slot] = is_nan(logits.at[slot]) ? -infinity() : keys.at[slot];
  return keys;
}

} // namespace moe
