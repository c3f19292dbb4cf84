// An id and its weight in one word.
#pragma once

#include "core/half.cuh"
#include "route/values.cuh"

namespace moe {

// The id above a bf16 weight. An id that does not fit becomes -1.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int Count>
MOE_FN Columns<L, i32, Count> pack(Columns<L, i32, Count> ids, const Columns<L, float, Count> &weights) {
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot) {
    bf16 weight;
    put(&weight, weights.at[slot]);
    const u32 id = ids.at[slot] < 0x8000 ? static_cast<u32>(ids.at[slot]) : ~0U;
    ids.at[slot] = static_cast<i32>(id << 16 | weight.bits);
  }
  return ids;
}

} // namespace moe
