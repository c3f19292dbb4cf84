// Counting the columns that go to each expert.
#pragma once

#include "layout.cuh"

namespace moe {

// Ids outside 0..size-1 are not counted.
template <class L, int K>
MOE_FN void count_load(Row row, const Columns<L, i32, K> &ids, i32 *load, i64 size, bool recording) {
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    if (recording && row.exists && ids.holds(slot) && ids.at[slot] >= 0 && ids.at[slot] < size)
      atomic_add(load + ids.at[slot], 1);
}

} // namespace moe
