// Moving the samplers' state on between steps.
#pragma once

#include "core/types.cuh"

namespace moe {

// Moves on each of `count` pairs of seed and offset, with a thread for each.
// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <int Threads> MOE_FN void advance_offsets(i64 count, u64 *seeds) {
  const u32 index = block_index() * Threads + thread_index();
  if (index < count)
    ++seeds[u64{2} * index + 1];
}

} // namespace moe
