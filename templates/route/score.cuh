// Elementwise scores. `Values` is PerExpert or Columns.
#pragma once

#include "core/types.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
template <float (*Function)(float), class Values> MOE_FN Values map(Values x) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot)
    x.at[slot] = Function(x.at[slot]);
  return x;
}

// A NaN logit counts as -inf.
// Called by: any thread. Shared memory: none. Barriers: none.
template <float (*Function)(float), class Values> MOE_FN Values score(const Values &logits) {
  return map<Function>(map<nan_to_lowest>(logits));
}

} // namespace moe
