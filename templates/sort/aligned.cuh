// The sort's layout in which each expert starts at a multiple of the block size, and each position names its expert.
#pragma once

#include "sort/blocking.cuh"
#include "sort/pad.cuh"
#include "sort/place.cuh"

namespace moe {

// Called by: every thread of a block.
// Shared memory: up to 384 bytes a warp; it moves `cursors.next` on.
// Barriers: one of the block for each turn, and one between turns.
template <class S, class Ids>
MOE_FN void place_aligned(Tile tile, Ids ids, typename Ids::Id first, Cursors cursors, i32 *m_indices) {
  const auto write = [&](u32 position, u32 /*slot*/, i32 expert, int /*nothing*/) {
    m_indices[position] = expert;
    return static_cast<i32>(position);
  };
  place<S>(tile, ids, first, cursors, [](u32 /*slot*/) { return 0; }, write);
}

// Called by: every thread of the grid. Shared memory: reads `cursors.end`. Barriers: none.
template <class S> MOE_FN void pad_aligned(Cursors cursors, Blocking blocks, i64 length, i32 *m_indices) {
  pad_last_blocks<S>(cursors, blocks, m_indices, -1);
  fill<S>(m_indices, cursors.total, static_cast<u32>(length), -1);
}

// Called by: every thread of the grid. Shared memory: reads `cursors.end`. Barriers: none.
template <class S>
MOE_FN void store_aligned_offsets(Cursors cursors, Blocking blocks, i32 *counts, i32 *offsets, i32 *ends) {
#pragma unroll 1
  for (u32 expert = S::grid_thread(); expert <= S::kExperts; expert += S::grid_threads()) {
    const i32 start = expert == 0 ? 0 : static_cast<i32>(blocks.padded(cursors.end[expert - 1]));
    offsets[expert] = start;
    if (expert < S::kExperts) {
      counts[expert] = cursors.end[expert] - start;
      ends[expert] = cursors.end[expert];
    }
  }
}

} // namespace moe
