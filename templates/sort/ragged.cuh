// The sort's layout in which experts follow each other with no gap.
#pragma once

#include "sort/place.cuh"

namespace moe {

// Called by: every thread of a block.
// Shared memory: up to 384 bytes a warp; it moves `cursors.next` on.
// Barriers: one of the block for each turn, and one between turns.
template <class S, class Ids, class T>
MOE_FN void place_ragged(Tile tile, Ids ids, typename Ids::Id first, Cursors cursors, const T *weights, i32 *gather,
                         i32 *scatter, T *sorted_weights) {
  const auto write = [&](u32 position, u32 slot, i32 /*expert*/, T weight) {
    gather[position] = static_cast<i32>(slot / S::kColumns);
    scatter[position] = static_cast<i32>(slot);
    sorted_weights[position] = weight;
    return static_cast<i32>(position);
  };
  place<S>(tile, ids, first, cursors, [&](u32 slot) { return weights[slot]; }, write);
}

// Dropped slots leave room at the end.
// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <class S, class T>
MOE_FN void pad_ragged(Tile tile, Cursors cursors, i32 *gather, i32 *scatter, T *sorted_weights) {
  fill<S>(gather, cursors.total, tile.slots, -1);
  fill<S>(scatter, cursors.total, tile.slots, -1);
  fill<S>(sorted_weights, cursors.total, tile.slots, T{});
}

// Called by: every thread of the grid. Shared memory: reads `cursors.end`. Barriers: none.
template <class S> MOE_FN void store_offsets(Cursors cursors, i32 *counts, i32 *offsets) {
#pragma unroll 1
  for (u32 expert = S::grid_thread(); expert <= S::kExperts; expert += S::grid_threads()) {
    const i32 start = expert == 0 ? 0 : cursors.end[expert - 1];
    offsets[expert] = start;
    if (expert < S::kExperts)
      counts[expert] = cursors.end[expert] - start;
  }
}

} // namespace moe
