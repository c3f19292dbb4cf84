// The slots of each of several blocks.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "sort/slots.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
template <class S> MOE_FN Tile this_tile(i64 rows) {
  const u32 slots = static_cast<u32>(rows) * S::kColumns;
  const u32 threads = max(S::tiles(), 1U) * S::kThreads; // with no rows, there are only padders
  const u32 each = (slots + threads - 1) / threads * S::kThreads;
  const u32 first = min(block_index() * each, slots);
  return {ahead(first), ahead(min(first + each, slots)), slots};
}

// This thread's first slot of the tile.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class S, class Ids> MOE_FN typename Ids::Id fetch_first(Tile tile, Ids ids) {
  return ids.fetch(tile.first + thread_index(), tile.end);
}

} // namespace moe
