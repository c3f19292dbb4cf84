// A block's product. The header of each way to multiply adds its `project_slice`.
#pragma once

#include "gate/lines.cuh"

namespace moe {

// Each warp's sums, in shared memory. The pitch keeps a warp's stores in different banks.
template <class G> struct SliceSums {
  float at[G::kWarps][G::kTileRows][G::kTileExperts + 4];
};

// Called by: every thread of a block, once.
// Shared memory: a SliceSums, which it returns.
// Barriers: one of the block, after which any thread may read the sums.
template <class G, class W, class Hidden>
MOE_FN const SliceSums<G> *project(const GateWeights<G, W> &weights, const Hidden &hidden) {
  __shared__ SliceSums<G> slices;
  project_slice(slices, weights, hidden);
  sync_block();
  return &slices;
}

} // namespace moe
