// The sort's layout in which each expert has whole blocks.
#pragma once

#include "dispatch_place.cuh"

namespace moe {

// The block size is a launch argument, so one division is made ahead and the rest are multiplications.
struct Blocking {
  u32 size;
  u32 reciprocal;

  MOE_FN u32 block_of(u32 position) const {
    const auto estimate = static_cast<u32>(u64{position} * reciprocal >> 32);
    return estimate + static_cast<u32>(position - estimate * size >= size);
  }
  MOE_FN u32 blocks_for(u32 count) const { return block_of(count + size - 1); }
  MOE_FN u32 padded(u32 count) const { return blocks_for(count) * size; }
};

template <class S> MOE_FN Blocking blocking(i64 size) { return {static_cast<u32>(size), ~0U / static_cast<u32>(size)}; }

// A block's first slot labels it with its expert, or with that expert's entry in a map.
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

template <class S>
MOE_FN void fill_from(u32 position, Tile tile, Blocking blocks, i64 length, i32 *sorted_ids, i32 *expert_ids) {
  fill<S>(sorted_ids, position, static_cast<u32>(length), static_cast<i32>(tile.slots));
  fill<S>(expert_ids, blocks.block_of(position), blocks.block_of(static_cast<u32>(length) - 1) + 1, -1);
}

// A lone block fills everything while it waits for its loads, and then writes over it.
template <class S> MOE_FN void fill_blocks(Tile tile, Blocking blocks, i64 length, i32 *sorted_ids, i32 *expert_ids) {
  fill_from<S>(0, tile, blocks, length, sorted_ids, expert_ids);
}

// Blocks cannot wait for each other, so they write only where no slot goes.
template <class S>
MOE_FN void pad_blocks(Tile tile, Positions positions, Blocking blocks, i64 length, i32 *sorted_ids, i32 *expert_ids) {
  constexpr int kTeam = 8; // lanes for an expert
#pragma unroll 1
  for (u32 item = S::grid_thread(); item < S::kExperts * kTeam; item += S::grid_threads()) {
    const auto end = static_cast<u32>(positions.end[item / kTeam]);
#pragma unroll 1
    for (u32 position = end + item % kTeam; position < blocks.padded(end); position += kTeam)
      sorted_ids[position] = static_cast<i32>(tile.slots);
  }
  if (length > 0)
    fill_from<S>(positions.total, tile, blocks, length, sorted_ids, expert_ids);
}

} // namespace moe
