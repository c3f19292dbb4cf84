// Padding rows.
#pragma once

#include "route/values.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, class T, int Count>
MOE_FN Columns<L, T, Count> pad(Columns<L, T, Count> x, bool is_padding, T value) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = is_padding ? value : x.at[slot];
  return x;
}

} // namespace moe
