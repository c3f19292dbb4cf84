// Ids as an engine recorded them: in any width, and perhaps one layer's slice of a larger tensor.
#pragma once

#include "route/values.cuh"

namespace moe {

// An id that is out of range becomes -1.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K, class Id> MOE_FN Columns<L, i32, K> recorded_ids(Row row, const Id *matrix, i64 stride) {
  Columns<L, i32, K> ids;
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot) {
    const i64 id = ids.holds(slot) ? static_cast<i64>(matrix[row.index * stride + ids.column(slot)]) : -1;
    ids.at[slot] = static_cast<u64>(id) < L::kExperts ? static_cast<i32>(id) : -1;
  }
  return ids;
}

// True if there is no mask.
// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN bool row_switch(Row row, const u8 *mask) { return mask == nullptr || mask[row.index] != 0; }

} // namespace moe
