// A few slots, in the layout in which each expert has the same room.
#pragma once

#include "sort/capacity.cuh"
#include "sort/few.cuh"

namespace moe {

// Gives the position of this thread's slot, or -1.
// Called by: every thread of a block. Shared memory: reads the planes. Barriers: none.
template <class S, int Words> MOE_FN i32 place_few_masked(const Planes<S, Words> &planes, Capacity room, i32 *counts) {
#pragma unroll 2
  for (u32 expert = S::kThreads - 1 - thread_index(); expert < S::kExperts; expert += S::kThreads)
    counts[expert] = room.kept(count_slots(planes.compare(expert).equal));
  if (!planes.has_slot() || planes.expert < 0)
    return -1;
  return room.position(planes.expert, count_earlier(planes.compare(planes.expert).equal));
}

} // namespace moe
