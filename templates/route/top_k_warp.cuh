// Top-k by a whole warp, for latency. Each lane sorts its keys; then K times the warp takes the best head.
#pragma once

#include "core/network.cuh"
#include "route/top_k_scan.cuh"

namespace moe {

// A round is one reduction, a subtraction and a max: ids, ties and the rest of each list are seen to beside that
// chain. Heads are kept relative to the last winner. The winner's own becomes 0, and lesser keys wrap around to large
// numbers in their old order, so the max of a lane's first two is its next head.
//
// In 8 bits, where lane A holds 200 and 150, and lane B 180 and 90:
//   round   A's head        B's head        best   last
//   1       200             180             200    200
//   2       150-200 = 206   180-200 = 236   236    200+236 = 180
//   3       150-180 = 226    90-180 = 166   226    180+226 = 150
template <class L, int K> struct Tournament {
  Columns<L, u32, K> codes{};
  Columns<L, u32, K> holders{}; // the lanes whose head won that round, as a mask
  u32 last = 0;                 // the latest winner
  bool twins = false;           // this lane held a winner twice

  MOE_FN explicit Tournament(Codes<L> sorted) {
    const auto after = [&](int slot) { return slot + 1 < L::kSlots ? sorted.at[(slot + 1) % L::kSlots] : kNoKey; };
    u32 head = sorted.at[0];
#pragma unroll
    for (int column = 0; column < K; ++column) {
      const u32 second = keep_apart(after(0) - last);
      const u32 best = warp_max(head);
      const bool mine = head == best;
      twins |= second == best;
      head = max(head - best, second - best);
      last += best;
#pragma unroll
      for (int slot = 1; slot < L::kSlots; ++slot)
        sorted.at[slot] = mine ? after(slot) : sorted.at[slot];
      codes.set(column, last);
      holders.set(column, ballot(mine));
    }
  }
};

// The lowest expert of lane `holder` that has this key.
template <class L> MOE_FN i32 find_expert(const PerExpert<L> &keys, u32 holder, float key) {
  u32 expert = 0;
  if constexpr (L::kSlots > 1) {
#pragma unroll
    for (int slot = L::kSlots - 1; slot >= 0; --slot)
      expert = from_lane<L>(keys.at[slot], holder) == key ? L::expert(0, slot) : expert;
  }
  return static_cast<i32>(expert + holder * L::kWidth);
}

// Keys that were 16 bits wide carry their experts, and never tie.
template <int K, class L, class Allowed>
MOE_FN Winners<L, K> top_k_warp_narrow(const PerExpert<L> &keys, const Allowed &allowed) {
  Codes<L> codes = encode_keys<true>(keys, allowed);
  sort_in_lane(codes.at);
  const Tournament<L, K> rounds(codes);
  Winners<L, K> winners;
#pragma unroll
  for (int slot = 0; slot < winners.ids.kSlots; ++slot) {
    winners.ids.at[slot] = winners.ids.holds(slot) ? expert_of(rounds.codes.at[slot]) : 0;
    winners.keys.at[slot] = decode_key(without_expert(rounds.codes.at[slot]));
  }
  return winners;
}

template <int K, class L, class Allowed>
MOE_FN Winners<L, K> top_k_warp_wide(const PerExpert<L> &keys, const Allowed &allowed, bool ignored) {
  PerExpert<L> open;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    open.at[slot] = allowed.has(slot) ? keys.at[slot] : -infinity();
  // Sorting first leaves all but the heads to be encoded while the rounds wait.
  PerExpert<L> sorted = open;
  sort_in_lane(sorted.at);
  const Tournament<L, K> rounds(encode_keys<false>(sorted, EverySlot{}));

  // At -inf, an expert cannot be told from NaN or from one that is not allowed.
  bool tied = rounds.twins || rounds.last == encode_key(-infinity());
  Winners<L, K> winners;
#pragma unroll
  for (int slot = 0; slot < winners.ids.kSlots; ++slot) {
    const u32 holders = rounds.holders.at[slot];
    winners.keys.at[slot] = decode_key(rounds.codes.at[slot]);
    const i32 expert = find_expert(open, highest_bit(holders | 1), winners.keys.at[slot]);
    winners.ids.at[slot] = winners.ids.holds(slot) && !ignored ? expert : 0;
    tied |= (holders & (holders - 1)) != 0;
  }
  if (any_lane(tied && !ignored))
    return scan_in_loop<K, false>(encode_keys<false>(keys, allowed));
  return winners;
}

template <class L> MOE_FN bool has_narrow_keys(const PerExpert<L> &keys) {
  u32 bits = 0;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    bits |= bits_of(keys.at[slot]);
  return !any_lane((bits & kExpertBits) != 0);
}

// A row that is `ignored` gets any ids in range, and quickly.
// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <int K, LowBits Low, class L, class Allowed>
MOE_FN Winners<L, K> top_k_warp(const PerExpert<L> &keys, const Allowed &allowed, bool ignored) {
  static_assert(L::kLanes == 32);
  if (Low == LowBits::Zero || (Low == LowBits::OftenZero && has_narrow_keys(keys)))
    return top_k_warp_narrow<K>(keys, allowed);
  return top_k_warp_wide<K>(keys, allowed, ignored);
}

} // namespace moe
