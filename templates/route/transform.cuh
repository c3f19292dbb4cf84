// Steps from the raw logits to z.
#pragma once

#include "core/intrinsics/math.cuh"
#include "core/types.cuh"

namespace moe {

// Times `factor`, then cap * tanh(z / cap) unless `cap` is 0. `Values` is PerExpert or Columns.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class Values> MOE_FN Values transform(Values z, float factor, float cap) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot) {
    if (factor != 1.0F)
      z.at[slot] = mul(z.at[slot], factor);
    if (cap != 0.0F)
      z.at[slot] = mul(cap, tanh(mul(z.at[slot], 1.0F / cap)));
  }
  return z;
}

} // namespace moe
