// Where each slot went, which is how a dispatch and a combine find its row.
#pragma once

#include "sort/slots.cuh"

namespace moe {

template <class Ids> struct RecordedIds : Ids {
  i32 *positions;

  MOE_FN void record(u32 slot, i32 position) const { positions[slot] = position; }
};

// Placing the ids that it returns writes `positions` too.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class S, class Ids> MOE_FN RecordedIds<Ids> record_positions(Ids ids, i32 *positions) {
  return {ids, positions};
}

// Where there is a thread for each slot.
// Called by: every thread of a block. Shared memory: none. Barriers: none.
template <class S> MOE_FN void store_position(Tile tile, i32 position, i32 *positions) {
  if (thread_index() < tile.slots)
    positions[thread_index()] = position;
}

} // namespace moe
