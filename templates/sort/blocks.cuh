// The sort's layout in which each expert has whole blocks.
#pragma once

#include "sort/blocking.cuh"
#include "sort/pad.cuh"
#include "sort/place.cuh"

namespace moe {

// A block's first slot labels it with its expert, or with that expert's entry in a map.
// Called by: every thread of a block.
// Shared memory: up to 384 bytes a warp; it moves `cursors.next` on.
// Barriers: one of the block for each turn, and one between turns.
template <class S, class Ids, class... Map>
MOE_FN void place_in_blocks(Tile tile, Ids ids, typename Ids::Id first, Cursors cursors, Blocking blocks,
                            i32 *sorted_ids, i32 *expert_ids, Map... map) {
  const auto write = [&](u32 position, u32 slot, i32 expert, int /*nothing*/) {
    sorted_ids[position] = static_cast<i32>(slot);
    if (const u32 block = blocks.block_of(position); block * blocks.size == position) {
      ((expert = S::checked(map[expert])), ...);
      expert_ids[block] = expert;
    }
    return static_cast<i32>(position);
  };
  place<S>(tile, ids, first, cursors, [](u32 /*slot*/) { return 0; }, write);
}

// Called by: every thread of the grid. Shared memory: reads `cursors.end`. Barriers: none.
template <class S>
MOE_FN void pad_blocks(Tile tile, Cursors cursors, Blocking blocks, i64 length, i32 *sorted_ids, i32 *expert_ids) {
  pad_last_blocks<S>(cursors, blocks, sorted_ids, static_cast<i32>(tile.slots));
  if (length > 0)
    fill_from<S>(cursors.total, tile, blocks, length, sorted_ids, expert_ids);
}

} // namespace moe
