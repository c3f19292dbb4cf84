// A scan across the lanes of one row.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "core/layout.cuh"

namespace moe {

// The sum over this lane and those before it.
template <class L> MOE_FN u32 running_sum(u32 x) {
#pragma unroll
  for (int distance = 1; distance < L::kLanes; distance *= 2) {
    const u32 before = shuffle_up(x, distance, L::kLanes);
    x += L::lane() >= static_cast<u32>(distance) ? before : 0;
  }
  return x;
}

} // namespace moe
