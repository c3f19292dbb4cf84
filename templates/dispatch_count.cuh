// How many slots each expert has, and from that, where they go. Counts are integers, so atomics cannot change them.
#pragma once

#include "dispatch_slots.cuh"
#include "lanes.cuh"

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

template <class S, class Ids> MOE_FN void count_all(Counts<S> *counts, Tile tile, Ids ids) {
  count_range(counts, ids, 0, tile.slots, tile.first);
}

template <class S, class Ids> MOE_FN void count_tile(Counts<S> *counts, Tile tile, Ids ids) {
  count_range(counts, ids, tile.first, tile.end, 0);
}

// The table has a line of counts for each tile, in vectors of four. A vector's experts are far apart, so that
// neighbouring threads work on different banks.
template <class S> constexpr int kTableQuads = kCeilDiv<S::kExperts, 4>;

template <class S> MOE_FN void store_counts(const Counts<S> *counts, i32 *table) {
  constexpr int kQuads = kTableQuads<S>;
  auto *line = reinterpret_cast<Vector<i32, 4> *>(table) + block_index() * kQuads;
  for (u32 quad = thread_index(); quad < kQuads; quad += S::kThreads) {
    const i32 *first = counts->rest + quad;
    line[quad] = {{first[0], first[kQuads], first[2 * kQuads], first[3 * kQuads]}};
  }
}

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

struct NoPadding {
  static MOE_FN u32 padded(u32 count) { return count; }
};

// They take the counts' place in shared memory.
struct Positions {
  i32 *next;      // for each expert: where this block's next slot goes
  const i32 *end; // and where its last slot of all ends
  u32 total;
};

template <class S, class Padding = NoPadding> MOE_FN Positions scan_counts(Counts<S> *counts, Padding padding = {}) {
  using Warp = Layout<32, 32, 1, 1>;
  constexpr int kEach = Counts<S>::kEach;
  __shared__ u32 warp_totals[S::kWarps];
  const u32 warp = thread_index() / 32;
  i32 *before = counts->before + thread_index() * kEach;
  i32 *rest = counts->rest + thread_index() * kEach;

  u32 earlier[kEach];
  u32 all[kEach];
  u32 mine = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    earlier[i] = before[i];
    all[i] = before[i] + rest[i];
    mine += padding.padded(all[i]);
  }
  const u32 up_to_mine = running_sum<Warp>(mine);
  if (Warp::lane() == 31)
    warp_totals[warp] = up_to_mine;
  sync_block();

  const u32 of_a_warp = warp_totals[Warp::lane() % S::kWarps];
  u32 start = warp_sum(Warp::lane() < warp ? of_a_warp : 0) + up_to_mine - mine;
  const u32 total = warp_sum(Warp::lane() < S::kWarps ? of_a_warp : 0);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    before[i] = static_cast<i32>(start + earlier[i]);
    rest[i] = static_cast<i32>(start + all[i]);
    start += padding.padded(all[i]);
  }
  sync_block();
  return {counts->before, counts->rest, total};
}

} // namespace moe
