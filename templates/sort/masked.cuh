// The sort's layout in which each expert has the same room. No start depends on a count, so nothing is scanned.
#pragma once

#include "sort/capacity.cuh"
#include "sort/place.cuh"

namespace moe {

// Called by: every thread of the grid, before it places slots. Shared memory: reads `counts`. Barriers: none.
template <class S> MOE_FN void store_masked_counts(const Counts<S> *counts, Capacity room, i32 *kept) {
#pragma unroll 1
  for (u32 expert = S::grid_thread(); expert < S::kExperts; expert += S::grid_threads())
    kept[expert] = room.kept(counts->before[expert] + counts->rest[expert]);
}

// Called by: every thread of a block.
// Shared memory: up to 384 bytes a warp; it moves `counts->before` on.
// Barriers: one of the block for each turn, and one between turns.
template <class S, class Ids>
MOE_FN void place_masked(Tile tile, Ids ids, typename Ids::Id first, Counts<S> *counts, Capacity room) {
  const auto write = [&](u32 rank, u32 /*slot*/, i32 expert, int /*nothing*/) { return room.position(expert, rank); };
  place<S>(tile, ids, first, {counts->before, nullptr, 0}, [](u32 /*slot*/) { return 0; }, write);
}

} // namespace moe
