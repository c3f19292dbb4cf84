// Whole blocks of sorted slots, and their padding.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "sort/slots.cuh"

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

// Called by: any thread. Shared memory: none. Barriers: none.
template <class S> MOE_FN Blocking blocking(i64 size) {
  return {static_cast<u32>(size), ahead(~0U / static_cast<u32>(size))};
}

template <class S>
MOE_FN void fill_from(u32 position, Tile tile, Blocking blocks, i64 length, i32 *sorted_ids, i32 *expert_ids) {
  fill<S>(sorted_ids, position, static_cast<u32>(length), static_cast<i32>(tile.slots));
  fill<S>(expert_ids, blocks.block_of(position), blocks.block_of(static_cast<u32>(length) - 1) + 1, -1);
}

} // namespace moe
