// Writing a row's columns.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/rounding.cuh"
#include "route/values.cuh"

namespace moe {

// Called by: all of a row's lanes. Shared memory: none. Barriers: none.
template <class L, class T, int Count, class Element>
MOE_FN void store(Row row, const Columns<L, T, Count> &x, Element *output) {
  Element *first = output + u64{row.index} * Count + L::lane();
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    if (const T value = L::kLanes == 32 ? ahead(x.at[slot]) : x.at[slot]; row.exists && x.holds(slot))
      put(first + slot * L::kLanes, value);
}

} // namespace moe
