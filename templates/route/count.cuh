// Counting the columns that go to each expert.
#pragma once

#include "core/intrinsics/atomic.cuh"
#include "route/values.cuh"

namespace moe {

// Ids outside 0..size-1 are not counted. The counters lie in a few cache lines, where atomics queue up, so a block of
// many rows first sums its own in shared memory.
// Called by: every thread of a block.
// Shared memory: with 8 rows a block or more, up to 1024 counters; otherwise none.
// Barriers: with those counters, two of the block.
template <class L, int K>
MOE_FN void count_load(Row row, const Columns<L, i32, K> &ids, i32 *load, i64 size, bool recording) {
  constexpr int kThreads = L::kLanes * L::kRowsPerBlock;
  constexpr int kBins = L::kRowsPerBlock >= 8 ? kMin<2 * L::kExperts, 1024> : 0; // room for replicas
  __shared__ i32 bins[kBins > 0 ? kBins : 1];
  if constexpr (kBins > 0) {
#pragma unroll
    for (int first = 0; first < kBins; first += kThreads)
      if (const u32 id = first + thread_index(); id < kBins)
        bins[id] = 0;
    sync_block();
  }
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot) {
    const i32 id = ids.at[slot];
    if (!recording || !row.exists || !ids.holds(slot) || id < 0 || id >= size)
      continue;
    if (id < kBins)
      atomic_add(bins + id, 1);
    else
      atomic_add(load + id, 1);
  }
  if constexpr (kBins > 0) {
    sync_block();
#pragma unroll
    for (int first = 0; first < kBins; first += kThreads)
      if (const u32 id = first + thread_index(); id < kBins && bins[id] != 0)
        atomic_add(load + id, bins[id]);
  }
}

} // namespace moe
