// The sort's layout in which each expert has whole blocks.
#pragma once

#include "sort/blocking.cuh"
#include "sort/place.cuh"

namespace moe {

// A block's first slot labels it with its expert, or with that expert's entry in a map.
// Called by: every thread of a block.
// Shared memory: up to 384 bytes a warp; it moves `positions.next` on.
// Barriers: one of the block for each turn, and one between turns.
template <class S, class Ids, class... Map>
MOE_FN void place_in_blocks(Tile tile, Ids ids, typename Ids::Id first, Positions positions, Blocking blocks,
                            i32 *sorted_ids, i32 *expert_ids, Map... map) {
  const auto write = [&](u32 position, u32 slot, i32 expert, int /*nothing*/) {
    sorted_ids[position] = static_cast<i32>(slot);
    if (const u32 block = blocks.block_of(position); block * blocks.size == position) {
      ((expert = S::checked(map[expert])), ...);
      expert_ids[block] = expert;
    }
  };
  place<S>(tile, ids, first, positions, [](u32 /*slot*/) { return 0; }, write);
}

// Blocks cannot wait for each other, so they write only where no slot goes.
// Called by: every thread of the grid. Shared memory: reads `positions.end`. Barriers: none.
template <class S>
MOE_FN void pad_blocks(Tile tile, Positions positions, Blocking blocks, i64 length, i32 *sorted_ids, i32 *expert_ids) {
  constexpr int kTeam = 8; // lanes for an expert
#pragma unroll 1
  for (u32 item = S::grid_thread(); item < S::kExperts * kTeam && block_index() >= S::tiles();
       item += S::kPadders * S::kThreads) {
    const auto end = static_cast<u32>(positions.end[item / kTeam]);
#pragma unroll 1
    for (u32 position = end + item % kTeam; position < blocks.padded(end); position += kTeam)
      sorted_ids[position] = static_cast<i32>(tile.slots);
  }
  if (length > 0)
    fill_from<S>(positions.total, tile, blocks, length, sorted_ids, expert_ids);
}

} // namespace moe
