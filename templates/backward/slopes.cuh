// A function of one number, and its slope, at a lane's values. `Values` is PerExpert or Columns.
#pragma once

#include "core/types.cuh"

namespace moe {

MOE_FN float differs(float a, float b) { return a == b ? 0.0F : 1.0F; }
// What does not move passes nothing on, however steep the other factor is.
MOE_FN float chain(float a, float b) { return a == 0.0F || b == 0.0F ? 0.0F : mul(a, b); }

// Called by: any thread. Shared memory: none. Barriers: none.
template <auto Function, class Values> MOE_FN Values values_at(Values x) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot)
    x.at[slot] = Function(x.at[slot]);
  return x;
}

// 0 where the router cuts the function's value `y` off, and where it has no finite slope.
// Called by: any thread. Shared memory: none. Barriers: none.
template <auto Slope, class Values> MOE_FN Values slopes_at(Values x, const Values &y) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot) {
    const float slope = Slope(x.at[slot]);
    x.at[slot] = abs(y.at[slot]) <= 0x1p119F && abs(slope) < infinity() ? slope : 0.0F;
  }
  return x;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, class Values> MOE_FN Values lower_nan(Values z) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot)
    z.at[slot] = nan_to_lowest(z.at[slot]);
  return z;
}

} // namespace moe
