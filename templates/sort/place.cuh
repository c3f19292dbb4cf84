// Giving each slot its position, in the order of the slots.
#pragma once

#include "sort/ballot_bit.cuh"
#include "sort/scan.cuh"

namespace moe {

// How many of the block's earlier threads have this expert. For each 5-bit digit of an id, a warp lists which of its
// lanes have each value, and the lanes with one expert are on all of its digits' lists. So the space does not grow with
// the experts, and no two lanes read different words of one bank.
template <class S> MOE_FN u32 rank_in_block(i32 expert) {
  constexpr int kDigits = S::kExperts <= 32 ? 1 : 2 + static_cast<int>(S::kExperts > 1024);
  constexpr int kGroup = kMin<S::kWarps, 4>;
  __shared__ u32 lists[S::kWarps][kDigits][32];
  const u32 warp = thread_index() / 32;
  const u32 lane = thread_index() % 32;
  const auto id = static_cast<u32>(expert);

#pragma unroll
  for (int digit = 0; digit < kDigits; ++digit) {
    u32 list = digit == 0 ? ballot(expert >= 0) : ~0U;
#pragma unroll
    for (int bit = 0; bit < 5; ++bit)
      if (1 << (5 * digit + bit) < S::kExperts)
        list &= ballot_bit(id, 5 * digit + bit) ^ keep_apart((lane >> bit & 1) - 1);
    lists[warp][digit][lane] = list;
  }
  sync_block();

  u32 rank = 0;
#pragma unroll 1
  for (u32 first = 0; first <= warp; first += kGroup) {
#pragma unroll
    for (u32 i = 0; i < kGroup; ++i) {
      const u32 own = first + i == warp ? (1U << lane) - 1 : 0;
      u32 earlier = first + i < warp ? ~0U : own;
#pragma unroll
      for (int digit = 0; digit < kDigits; ++digit)
        earlier &= lists[first + i][digit][id >> 5 * digit & 31];
      rank += count_bits(earlier);
    }
  }
  return rank;
}

// A slot for each thread at a time. `load(slot)` starts early, and its result goes to
// `write(cursor, slot, expert, _)`, which gives the slot's position.
template <class S, class Ids, class Load, class Write>
MOE_FN void place(Tile tile, Ids ids, typename Ids::Id id, Cursors cursors, const Load &load, const Write &write) {
#pragma unroll 1
  for (u32 first = tile.first; first < tile.end; first += S::kThreads) {
    const u32 slot = first + thread_index();
    const i32 expert = ids.expert(id);
    id = ids.fetch(slot, tile.end, S::kThreads);
    const auto loaded = load(min(slot, tile.end - 1));
    const u32 rank = rank_in_block<S>(expert);
    const i32 position = expert >= 0 ? write(cursors.next[expert] + rank, slot, expert, loaded) : -1;
    if (slot < tile.end)
      ids.record(slot, position);
    if (first + S::kThreads >= tile.end)
      break;
    sync_block();
    if (expert >= 0)
      atomic_add(cursors.next + expert, 1);
  }
}

// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <class S> MOE_FN void store_total(Cursors cursors, i32 *total) {
  if (S::grid_thread() == 0)
    *total = static_cast<i32>(cursors.total);
}

} // namespace moe
