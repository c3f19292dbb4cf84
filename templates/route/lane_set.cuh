// The experts of some whole lanes.
#pragma once

#include "core/layout.cuh"

namespace moe {

// Exactly `Count` of a row's lanes. Each holds one chunk.
template <int Count> struct LaneSet {
  bool has_this_lane;

  MOE_FN bool has(int /*slot*/) const { return has_this_lane; }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L> MOE_FN LaneSet<L::kExperts / L::kWidth> lanes_with_experts() { return {L::holds(0)}; }

} // namespace moe
