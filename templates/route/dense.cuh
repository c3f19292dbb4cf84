// Outputs with an element for every expert.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "core/rounding.cuh"
#include "route/values.cuh"

namespace moe {

// An element for every expert: `fill`, but at the distinct ids that are not -1, their values or else `lowest`.
// Called by: all 32 lanes of a warp.
// Shared memory: none.
// Barriers: one of the warp.
template <class L, int Count, class Element>
MOE_FN void store_dense(Row row, const Columns<L, float, Count> &x, const Columns<L, i32, Count> &ids, Element *output,
                        float fill, float lowest) {
  Element *first = output + u64{row.index} * L::kExperts;
#pragma unroll 8
  for (u32 expert = L::lane(); row.exists && expert < L::kExperts; expert += L::kLanes)
    put(first + expert, fill);
  sync_warp(); // orders the fill before another lane's value
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    if (row.exists && x.holds(slot) && ids.at[slot] >= 0)
      put(first + ids.at[slot], max(x.at[slot], lowest));
}

} // namespace moe
