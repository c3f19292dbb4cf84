// How many slots each expert has. Counts are integers, so the order of atomics cannot change them.
#pragma once

#include "core/intrinsics/atomic.cuh"
#include "sort/slots.cuh"

namespace moe {

// In shared memory: each expert's slots before this block's tile, and from there on.
template <class S> struct alignas(16) Counts {
  static constexpr int kEach = kCeilDiv<S::kExperts, S::kThreads>;

  i32 dropped[4]; // where expert -1 is counted, which saves a branch
  i32 before[kEach * S::kThreads];
  i32 also_dropped[4];
  i32 rest[kEach * S::kThreads];

  MOE_FN i32 *counter(bool is_before, i32 expert) {
    return reinterpret_cast<i32 *>(this) + (is_before ? 4 : 8 + kEach * S::kThreads) + expert;
  }
};

// Called by: every thread of a block, once.
// Shared memory: a Counts, of about 8 bytes an expert, which it returns.
// Barriers: one of the block, at its end.
template <class S> MOE_FN Counts<S> *clear_counts() {
  __shared__ Counts<S> counts;
#pragma unroll
  for (int i = 0; i < counts.kEach; ++i)
    counts.before[i * S::kThreads + thread_index()] = counts.rest[i * S::kThreads + thread_index()] = 0;
  sync_block();
  return &counts;
}

template <class S, class Ids> MOE_FN void count_range(Counts<S> *counts, Ids ids, u32 first, u32 end, u32 split) {
  constexpr int kBatch = 8;
#pragma unroll 1
  for (u32 start = first + thread_index(); start < end; start += kBatch * S::kThreads) {
    typename Ids::Id fetched[kBatch];
    i32 experts[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      fetched[i] = ids.fetch(start, end, i * S::kThreads);
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      experts[i] = ids.expert(fetched[i]);
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      atomic_add(counts->counter(start + i * S::kThreads < split, experts[i]), 1);
  }
  sync_block();
}

// Called by: every thread of a block.
// Shared memory: adds to `counts`.
// Barriers: one of the block, at its end.
template <class S, class Ids> MOE_FN void count_all(Counts<S> *counts, Tile tile, Ids ids) {
  count_range(counts, ids, 0, tile.slots, tile.first);
}

// Called by: every thread of a block.
// Shared memory: adds to `counts`.
// Barriers: one of the block, at its end.
template <class S, class Ids> MOE_FN void count_tile(Counts<S> *counts, Tile tile, Ids ids) {
  count_range(counts, ids, tile.first, tile.end, 0);
}

} // namespace moe
