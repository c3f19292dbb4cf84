// Tables that give a ragged GEMM its blocks. They have a line for each block size: 16, 32, 64 and 128.
#pragma once

#include "sort/slots.cuh"

namespace moe {

template <class S> struct BlockTables {
  static constexpr int kLines = 4;

  i32 *all_offsets;
  i32 *all_maps;
  u32 map_length;

  static MOE_FN u32 block_size(u32 line) { return 16U << line; }
  static MOE_FN u32 block_of(u32 rank, u32 line) { return rank >> (4 + line); }
  static MOE_FN i32 entry(u32 block, u32 expert) { return static_cast<i32>(block << 16 | expert); }
  MOE_FN i32 *offsets(u32 line) const { return all_offsets + line * (S::kExperts + 1); }
  MOE_FN i32 *map(u32 line) const { return all_maps + line * map_length; }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class S> MOE_FN BlockTables<S> block_tables(Tile tile, i32 *block_offsets, i32 *block_map) {
  return {block_offsets, block_map, min(tile.slots, (tile.slots + 15 * S::kExperts) / 16)};
}

} // namespace moe
