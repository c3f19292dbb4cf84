// From logical experts to physical ones. -1 stays -1, and a mapped value that is no id becomes -1.
#pragma once

#include "core/indices.cuh"
#include "route/values.cuh"

namespace moe {

MOE_FN i32 as_id(i64 mapped) { return static_cast<u64>(mapped) <= 0x7fffffffU ? static_cast<i32>(mapped) : -1; }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, i32, K> remap(Columns<L, i32, K> ids, Indices map) {
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    ids.at[slot] = ids.at[slot] < 0 ? -1 : as_id(map[ids.at[slot]]);
  return ids;
}

// A hash of the row spreads an expert's rows over its replicas. A count is clamped to 1..width.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K>
MOE_FN Columns<L, i32, K> pick_replicas(Row row, Columns<L, i32, K> ids, Indices map, i64 width, Indices counts) {
  const u32 hash = row.index * 2654435769U;
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot) {
    const i32 id = ids.at[slot] < 0 ? 0 : ids.at[slot];
    // Fetching the first replica beside the count saves a trip to memory: the others are then in L1.
    const i64 first = map[id * width];
    const i64 count = counts[id];
    const i64 picked = count <= 1 ? first : map[id * width + hash % static_cast<u32>(count < width ? count : width)];
    ids.at[slot] = ids.at[slot] < 0 ? -1 : as_id(picked);
  }
  return ids;
}

} // namespace moe
