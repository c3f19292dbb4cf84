// Top-k by a whole warp, for latency. Each lane sorts its keys; then K times the warp takes the best head.
// A round is one reduction, one comparison and one move: ids and ties are worked out beside that chain.
#pragma once

#include "sort.cuh"
#include "top_k_scan.cuh"

namespace moe {

template <class L, int K> struct Tournament {
  Columns<L, u32, K> codes{};
  Columns<L, u32, K> holders{}; // the lanes whose head won that round, as a mask
  bool tied = false;

  MOE_FN explicit Tournament(Codes<L> list) {
    sort_in_lane(list.at);
    u32 previous = kNoKey;
#pragma unroll
    for (int column = 0; column < K; ++column) {
      const u32 best = warp_max(list.at[0]);
      const bool mine = list.at[0] == best;
#pragma unroll
      for (int slot = 0; slot < L::kSlots; ++slot) {
        const u32 next = slot + 1 < L::kSlots ? list.at[(slot + 1) % L::kSlots] : kNoKey;
        list.at[slot] = mine ? next : list.at[slot];
      }
      codes.set(column, best);
      holders.set(column, ballot(mine));
      tied |= best == previous;
      previous = best;
    }
  }
};

// The lowest expert of lane `holder` whose key is `code`.
template <class L> MOE_FN i32 find_expert(const Codes<L> &codes, u32 holder, u32 code) {
  u32 expert = 0;
  if constexpr (L::kSlots > 1) {
#pragma unroll
    for (int slot = L::kSlots - 1; slot >= 0; --slot)
      expert = from_lane<L>(codes.at[slot], holder) == code ? L::expert(0, slot) : expert;
  }
  return static_cast<i32>(expert + holder * L::kWidth);
}

// `Narrow` says that the keys were 16 bits wide. A row that is `ignored` gets any ids in range, and quickly.
template <int K, bool Narrow, class L, class Allowed>
MOE_FN Winners<L, K> top_k_warp(const PerExpert<L> &keys, const Allowed &allowed, bool ignored) {
  static_assert(L::kLanes == 32);
  const Codes<L> codes = encode_keys<Narrow>(keys, allowed);
  const Tournament<L, K> rounds(codes);
  Winners<L, K> winners;
  bool tied = rounds.tied;
#pragma unroll
  for (int slot = 0; slot < winners.ids.kSlots; ++slot) {
    const u32 code = rounds.codes.at[slot];
    const u32 holders = rounds.holders.at[slot];
    winners.keys.at[slot] = decode_key(Narrow ? without_expert(code) : code);
    const i32 expert = Narrow ? expert_of(code) : find_expert(codes, highest_bit(holders | 1), code);
    winners.ids.at[slot] = winners.ids.holds(slot) && !ignored ? expert : 0;
    tied |= (holders & (holders - 1)) != 0;
  }
  if (!Narrow && any_lane(tied && !ignored))
    return scan_in_loop<K, false>(codes);
  return winners;
}

} // namespace moe
