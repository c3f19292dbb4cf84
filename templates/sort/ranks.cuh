// What an all-to-all needs to know: each expert's slots, and the rows that go to each rank and to each node.
// The layout's counters are those of the experts, then the ranks and then the nodes.
#pragma once

#include "core/intrinsics/atomic.cuh"
#include "core/intrinsics/warp.cuh"
#include "sort/count.cuh"

namespace moe {

template <class S, int Experts, int Ranks, class Ids> struct Destinations {
  static constexpr int kWords = kCeilDiv<Ranks, 32>;
  static constexpr int kRanksPerNode = 8;
  struct RankSet {
    u32 words[kWords];
  };

  Ids ids;

  // `visit` is given each column's expert, or -1.
  template <class Visit> MOE_FN RankSet of_row(u32 row, const Visit &visit) const {
    constexpr int kBatch = kMin<S::kColumns, 8>;
    const u32 end = (row + 1) * S::kColumns;
    RankSet ranks = {};
#pragma unroll 1
    for (u32 first = row * S::kColumns; first < end; first += kBatch) {
      typename Ids::Id fetched[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        fetched[i] = ids.fetch(first, end, i);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const i32 expert = checked_id<Experts>(fetched[i]);
        const u32 rank = static_cast<u32>(expert) / (Experts / Ranks); // past every word, for -1
        visit(expert);
#pragma unroll
        for (u32 word = 0; word < kWords; ++word)
          ranks.words[word] |= rank / 32 == word ? 1U << rank % 32 : 0;
      }
    }
    return ranks;
  }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class S, int Experts, int Ranks, class Ids>
MOE_FN Destinations<S, Experts, Ranks, Ids> destinations(Ids ids) {
  return {ids};
}

// A thread for each row, of all of them or of those that start in the tile. A row counts once for a rank or a node,
// however many of its experts are there.
// Called by: every thread of a block.
// Shared memory: adds to `counts`.
// Barriers: one of the block, at its end.
template <class S, bool AllRows, int Experts, int Ranks, class Ids>
MOE_FN void count_destinations(Counts<S> *counts, Tile tile, Destinations<S, Experts, Ranks, Ids> targets) {
  const auto count = [&](i32 counter) { atomic_add(counts->counter(false, counter), 1); };
  const u32 first = AllRows ? 0 : (tile.first + S::kColumns - 1) / S::kColumns;
  const u32 end = AllRows ? tile.slots : tile.end;
#pragma unroll 1
  for (u32 row = first + thread_index(); row * S::kColumns < end; row += S::kThreads) {
    const auto ranks = targets.of_row(row, count);
    u32 last_node = ~0U;
#pragma unroll
    for (int word = 0; word < targets.kWords; ++word) {
#pragma unroll 1
      for (u32 left = ranks.words[word]; left != 0; left ^= 1U << highest_bit(left)) {
        const u32 rank = word * 32 + highest_bit(left);
        const u32 node = rank / targets.kRanksPerNode; // a node's ranks come one after another
        count(static_cast<i32>(Experts + rank));
        count(node == last_node ? -1 : static_cast<i32>(Experts + Ranks + node));
        last_node = node;
      }
    }
  }
  sync_block();
}

// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <class S, int Experts, int Ranks, class Ids>
MOE_FN void mark_ranks(Tile tile, Destinations<S, Experts, Ranks, Ids> targets, u8 *in_rank) {
#pragma unroll 1
  for (u32 row = S::grid_thread(); row < tile.slots / S::kColumns; row += S::grid_threads()) {
    const auto ranks = targets.of_row(row, [](i32 /*expert*/) {});
#pragma unroll
    for (int rank = 0; rank < Ranks; ++rank)
      in_rank[u64{row} * Ranks + rank] = ranks.words[rank / 32] >> rank % 32 & 1;
  }
}

// Called by: every thread of the grid. Shared memory: reads `counts`. Barriers: none.
template <class S, int Experts, int Ranks>
MOE_FN void store_destinations(const Counts<S> *counts, i32 *expert_counts, i32 *rank_counts, i32 *node_counts) {
#pragma unroll 1
  for (u32 counter = S::grid_thread(); counter < S::kExperts; counter += S::grid_threads()) {
    const i32 count = counts->before[counter] + counts->rest[counter];
    if (counter < Experts)
      expert_counts[counter] = count;
    else if (counter < Experts + Ranks)
      rank_counts[counter - Experts] = count;
    else
      node_counts[counter - Experts - Ranks] = count;
  }
}

} // namespace moe
