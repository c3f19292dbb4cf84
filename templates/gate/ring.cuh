// The ring of stages that a tile's slices pass through, and filling it.
#pragma once

#include "core/intrinsics/arrivals.cuh"
#include "core/intrinsics/dynamic_shared.cuh"
#include "gate/feed.cuh"

namespace moe {

// The ring, as seen from one of its stages. Slices take the stages in turn, and each lap is a phase of their barriers.
template <class G> struct Ring {
  u8 *weights;
  u64 *filled;
  u32 stage = 0;
  u32 lap = 0;

  MOE_FN u8 *hidden() const { return weights + G::kWeightPlanes * G::kWeightBytes; }
  MOE_FN u64 *emptied() const { return filled + G::kStages; }
  MOE_FN u64 *turns() const { return filled - stage + 2 * G::kStages; }

  // Stepping is quicker than working the addresses out from a slice's number.
  MOE_FN void advance() {
    const bool wraps = ++stage == G::kStages;
    weights += (wraps ? 1 - G::kStages : 1) * G::kStageBytes;
    filled += wraps ? 1 - G::kStages : 1;
    stage = wraps ? 0 : stage;
    lap += wraps ? 1 : 0;
  }
};

// Called by: every thread of a block, once.
// Shared memory: two barriers for each stage and two for the turns, and the launch's, of which up to 1024 bytes go to
// aligning the stages.
// Barriers: one of the block.
template <class G> MOE_FN Ring<G> open_ring() {
  __shared__ u64 barriers[2 * G::kStages + 2];
  if (thread_index() < G::kStages) {
    expect_arrivals(barriers + thread_index(), 128);
    expect_arrivals(barriers + G::kStages + thread_index(), G::kMultipliers / 32);
  }
  if (G::kTakesTurns && thread_index() < 2)
    expect_arrivals(barriers + 2 * G::kStages + thread_index(), 4);
  sync_block();
  u8 *memory = dynamic_shared<u8>();
  return {memory + (0 - shared_address(memory)) % 1024, barriers};
}

// The weights of each stage's first slice.
// Called by: every thread of a block. Shared memory: writes the ring. Barriers: none.
template <class G, class T> MOE_FN void preload_weights(const Ring<G> &ring, const T *weights) {
#pragma unroll 1
  for (u32 slice = 0; G::is_loader() && slice < min(G::slices(), u32{G::kStages}); ++slice)
    weights_feed<G>(weights).load(ring.weights + slice * G::kStageBytes, slice);
}

template <bool Preloaded, class G, class T, class Hidden>
MOE_FN void fill_ring(Ring<G> ring, const T *matrix, const Hidden &hidden) {
  const auto weights = weights_feed<G>(matrix);
#pragma unroll 1
  for (u32 slice = 0; slice < G::slices(); ++slice, ring.advance()) {
    if (ring.lap > 0)
      await_phase(ring.emptied(), ring.lap - 1);
    hidden.load(ring.hidden(), slice);
    if (!Preloaded || ring.lap > 0)
      weights.load(ring.weights, slice);
    if (weights.only_copies() && hidden.only_copies()) {
      arrive_after_copies(ring.filled);
    } else {
      finish_copies();
      if constexpr (G::kByWarpgroups)
        admit_shared_writes();
      arrive(ring.filled);
    }
  }
}

// For every warp that multiplies to hand back the last slice. `ring` is as it was opened.
// Called by: a whole warp that has filled or drained that slice. Shared memory: none. Barriers: the ring's.
template <class G> MOE_FN void await_drained(const Ring<G> &ring) {
  const u32 last = G::slices() - 1;
  await_phase(ring.emptied() + last % G::kStages, last / G::kStages);
}

} // namespace moe
