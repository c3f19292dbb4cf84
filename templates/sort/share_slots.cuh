// From a router to the sort that is fused with it.
#pragma once

#include "route/store.cuh"

namespace moe {

// In a routing kernel of one block: its columns, as they are stored in `like`. They can be read after a barrier.
// Called by: every thread of a block, once for each T.
// Shared memory: the block's columns.
// Barriers: none; the caller adds one of the block.
template <class L, class T, int Count, class Element>
MOE_FN const Element *share_slots(Row row, const Columns<L, T, Count> &columns, const Element * /*like*/) {
  __shared__ Element slots[L::kRowsPerBlock * Count];
  store(row, columns, slots);
  return slots;
}

} // namespace moe
