// A few slots, in the layout in which each expert starts at a multiple of the block size.
#pragma once

#include "sort/blocking.cuh"
#include "sort/few.cuh"
#include "sort/leaders.cuh"

namespace moe {

// A lone block fills everything while it waits for its loads, and then writes over it.
// Called by: every thread of a block.
// Shared memory: none.
// Barriers: none; the caller adds one of the block before it places slots.
template <class S> MOE_FN void fill_aligned(i64 length, i32 *m_indices) {
  fill<S>(m_indices, 0, static_cast<u32>(length), -1);
}

// Gives the position of this thread's slot, or -1.
// Called by: every thread of a block, once.
// Shared memory: a word of leaders for every 32 slots; it reads the planes.
// Barriers: one of the block.
template <class S, int Words>
MOE_FN i32 place_few_aligned(const Planes<S, Words> &planes, Blocking blocks, i32 *m_indices, i32 *counts, i32 *offsets,
                             i32 *ends, i32 *total) {
  __shared__ Leaders<Words> leaders;
  const Comparison<Words> others = planes.compare(planes.expert);
  const u32 rank = count_earlier(others.equal);
  leaders.list(planes, blocks.padded(rank) == rank);
  sync_block();

#pragma unroll 2
  for (u32 expert = S::kThreads - 1 - thread_index(); expert < S::kExperts; expert += S::kThreads) {
    const Comparison<Words> slots = planes.compare(expert);
    const u32 start = leaders.blocks_of(slots.less) * blocks.size;
    counts[expert] = static_cast<i32>(count_slots(slots.equal));
    offsets[expert] = static_cast<i32>(start);
    ends[expert] = static_cast<i32>(start + count_slots(slots.equal));
  }
  if (thread_index() == 0)
    offsets[S::kExperts] = *total = static_cast<i32>(leaders.blocks() * blocks.size);
  if (!planes.has_slot() || planes.expert < 0)
    return -1;
  const u32 position = leaders.blocks_of(others.less) * blocks.size + rank;
  m_indices[position] = planes.expert;
  return static_cast<i32>(position);
}

} // namespace moe
