// Biases. `Values` is PerExpert or Columns.
#pragma once

#include "core/types.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
template <class Values> MOE_FN Values add_bias(Values x, const Values &bias) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot)
    x.at[slot] = add(x.at[slot], bias.at[slot]);
  return x;
}

} // namespace moe
