// A step's weights push a router's own state out of L2. This brings it back while the kernel before still runs.
#pragma once

#include "core/intrinsics/prefetch.cuh"
#include "core/types.cuh"

namespace moe {

// The first warp of the grid does it for all.
// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <int Count> MOE_FN void prefetch(const i64 *words) {
  constexpr u32 kSector = 32 / sizeof(i64);
#pragma unroll
  for (u32 first = 0; first < Count; first += 32 * kSector)
    if (block_index() == 0 && thread_index() < 32)
      prefetch_to_l2(words + min(first + thread_index() * kSector, u32{Count - 1}));
}

} // namespace moe
