// Counting the columns that go to each expert before any remap, in counters that never overflow.
#pragma once

#include "core/intrinsics/atomic.cuh"
#include "core/intrinsics/wide_atomic.cuh"
#include "route/values.cuh"

namespace moe {

// An id of -1 is not counted. Atomics queue up in a large batch, so a block of many rows first sums its own, unless the
// launch has `Few` rows, which the barriers would only delay.
// Called by: every thread of a block.
// Shared memory: with 8 rows a block or more, up to 1024 counters; otherwise none.
// Barriers: with those counters, two of the block.
template <bool Few, class L, int K> MOE_FN void count_logical(Row row, const Columns<L, i32, K> &ids, i64 *load) {
  constexpr u32 kThreads = L::kLanes * L::kRowsPerBlock;
  constexpr int kBins = !Few && L::kRowsPerBlock >= 8 ? kMin<L::kExperts, 1024> : 0;
  __shared__ i32 bins[kBins > 0 ? kBins : 1];
  if constexpr (kBins > 0) {
    for (u32 id = thread_index(); id < kBins; id += kThreads)
      bins[id] = 0;
    sync_block();
  }
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot) {
    const i32 id = ids.at[slot];
    const bool counts = row.exists && ids.holds(slot) && id >= 0;
    if (kBins > 0 && counts && id < kBins)
      atomic_add(bins + id, 1);
    if constexpr (kBins < L::kExperts)
      atomic_add_if(counts && id >= kBins, load + static_cast<u32>(id), 1);
  }
  if constexpr (kBins > 0) {
    sync_block();
    for (u32 id = thread_index(); id < kBins; id += kThreads)
      atomic_add_if(bins[id] != 0, load + id, bins[id]);
  }
}

} // namespace moe
