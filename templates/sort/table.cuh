// Counts that pass from one kernel to the next.
#pragma once

#include "sort/count.cuh"

namespace moe {

// The table has a line of counts for each tile, in vectors of four. A vector's experts are far apart, so that
// neighbouring threads work on different banks.
template <class S> constexpr int kTableQuads = kCeilDiv<S::kExperts, 4>;

// Called by: every thread of a block. Shared memory: reads `counts`. Barriers: none.
template <class S> MOE_FN void store_counts(const Counts<S> *counts, i32 *table) {
  constexpr int kQuads = kTableQuads<S>;
  auto *line = reinterpret_cast<Vector<i32, 4> *>(table) + block_index() * kQuads;
  for (u32 quad = thread_index(); quad < kQuads; quad += S::kThreads) {
    const i32 *first = counts->rest + quad;
    line[quad] = {{first[0], first[kQuads], first[2 * kQuads], first[3 * kQuads]}};
  }
}

// Called by: every thread of a block.
// Shared memory: adds to `counts`.
// Barriers: one of the block, at its end.
template <class S> MOE_FN void load_counts(Counts<S> *counts, const i32 *table) {
  constexpr int kQuads = kTableQuads<S>;
  constexpr int kTeams = kQuads < S::kThreads ? kMin<S::kThreads / kQuads, 16> : 1; // which take turns at the lines
  constexpr int kBatch = 8;
#pragma unroll 1
  for (u32 item = thread_index(); item < kTeams * kQuads; item += S::kThreads) {
    i32 before[4] = {};
    i32 all[4] = {};
#pragma unroll 1
    for (u32 first = item / kQuads; first < S::tiles(); first += kBatch * kTeams) {
      const auto *column = reinterpret_cast<const Vector<i32, 4> *>(table) + (first * kQuads + item % kQuads);
      Vector<i32, 4> lines[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        if (first + i * kTeams < S::tiles())
          lines[i] = column[i * kTeams * kQuads];
#pragma unroll
      for (int i = 0; i < 4 * kBatch; ++i) {
        all[i % 4] += lines[i / 4].at[i % 4];
        if (first + i / 4 * kTeams < block_index())
          before[i % 4] += lines[i / 4].at[i % 4];
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      atomic_add(counts->before + item % kQuads + i * kQuads, before[i]);
      atomic_add(counts->rest + item % kQuads + i * kQuads, all[i] - before[i]);
    }
  }
  sync_block();
}

} // namespace moe
