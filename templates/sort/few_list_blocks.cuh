// The block tables of a few slots.
#pragma once

#include "sort/block_tables.cuh"
#include "sort/few.cuh"
#include "sort/leaders.cuh"

namespace moe {

// Each leader lists its own block. A map is no longer than the slots, so a thread has at most one unused entry to fill.
// Called by: every thread of a block, once.
// Shared memory: four words of leaders for every 32 slots; it reads the planes.
// Barriers: one of the block.
template <class S, int Words> MOE_FN void list_few_blocks(const Planes<S, Words> &planes, BlockTables<S> tables) {
  constexpr int kLines = BlockTables<S>::kLines;
  __shared__ Leaders<Words> leaders[kLines];
  const Comparison<Words> others = planes.compare(planes.expert);
  const u32 rank = count_earlier(others.equal);
#pragma unroll
  for (int line = 0; line < kLines; ++line)
    leaders[line].list(planes, rank % tables.block_size(line) == 0);
  sync_block();

#pragma unroll
  for (int line = 0; line < kLines; ++line) {
    const u32 block = tables.block_of(rank, line);
    const u32 total = leaders[line].blocks();
    if (planes.has_slot() && planes.expert >= 0 && rank % tables.block_size(line) == 0)
      tables.map(line)[leaders[line].blocks_of(others.less) + block] = tables.entry(block, planes.expert);
    if (thread_index() >= total && thread_index() < tables.map_length)
      tables.map(line)[thread_index()] = -1;
    if (thread_index() == 0)
      tables.offsets(line)[S::kExperts] = static_cast<i32>(total);
  }
#pragma unroll 1
  for (u32 expert = S::kThreads - 1 - thread_index(); expert < S::kExperts; expert += S::kThreads) {
    const Comparison<Words> slots = planes.compare(expert);
#pragma unroll
    for (int line = 0; line < kLines; ++line)
      tables.offsets(line)[expert] = static_cast<i32>(leaders[line].blocks_of(slots.less));
  }
}

} // namespace moe
