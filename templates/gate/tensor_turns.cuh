// The two warpgroups that multiply can take turns at the tensor cores, which orders nothing but their timing.
#pragma once

#include "gate/ring.cuh"

namespace moe {

// A warpgroup's turn comes when all four warps of the other have arrived at its barrier. PTX's named barriers would
// serve too, but compute-sanitizer's racecheck then reports races that are not there.
template <class G> class TensorTurns {
public:
  // Warpgroup 0 starts with the phase before the first, which counts as ended.
  MOE_FN TensorTurns(const Ring<G> &ring, u32 warpgroup)
      : mine_(ring.turns() + warpgroup), others_(ring.turns() + (1 - warpgroup)), phase_(1 - warpgroup) {}

  // Called by: both warpgroups, equally often. Shared memory: none. Barriers: the ring's.
  template <class Start> MOE_FN void take(const Start &start) {
    if constexpr (G::kTakesTurns)
      await_phase(mine_, phase_++);
    start();
    if (G::kTakesTurns && thread_index() % 32 == 0)
      arrive(others_);
  }

private:
  u64 *mine_;
  u64 *others_;
  u32 phase_;
};

} // namespace moe
