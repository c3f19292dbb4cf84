// Reading the winners' values from global memory.
#pragma once

#include "core/chunk.cuh"
#include "route/values.cuh"

namespace moe {

// A row's values at the chosen experts.
// Every id must be in range, in the slots that hold no column too.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, class T, int Count>
MOE_FN Columns<L, float, Count> look_up(const T *row, const Columns<L, i32, Count> &ids) {
  Columns<L, float, Count> values;
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    values.at[slot] = widen(row[static_cast<u32>(ids.at[slot])]);
  return values;
}

// If the row was loaded before, it is usually still in L1.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, class T, int Count>
MOE_FN Columns<L, float, Count> reload_logits(Row row, const T *logits, i64 row_stride,
                                              const Columns<L, i32, Count> &ids) {
  return look_up(logits + row.index * row_stride, ids);
}

} // namespace moe
