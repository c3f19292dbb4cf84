// Top-k by K scans of the row. The quickest way for a few experts, and what the others fall back on for ties.
#pragma once

#include "keys.cuh"
#include "lanes.cuh"

namespace moe {

template <bool Narrow, class L, int K> MOE_FN void take_best(Codes<L> &codes, Winners<L, K> &winners, u32 column) {
  u32 best = kNoKey;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    best = max(best, codes.at[slot]);
  best = row_max<L>(best);

  u32 tagged = best;
  if constexpr (!Narrow) {
    tagged = 0;
#pragma unroll
    for (int slot = L::kSlots - 1; slot >= 0; --slot)
      tagged = codes.at[slot] == best ? with_expert(0, L::expert(slot)) : tagged;
    tagged = row_max<L>(tagged);
  }
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot) {
    const bool taken = (Narrow ? codes.at[slot] : with_expert(0, L::expert(slot))) == tagged;
    codes.at[slot] = taken ? kNoKey : codes.at[slot];
  }
  winners.ids.set(column, expert_of(tagged));
  winners.keys.set(column, decode_key(Narrow ? without_expert(best) : best));
}

// A loop keeps the code short, which matters more where it is rarely run.
template <int K, bool Narrow, class L> MOE_FN Winners<L, K> scan_in_loop(Codes<L> codes) {
  Winners<L, K> winners{};
#pragma unroll 1
  for (int column = 0; column < K; ++column)
    take_best<Narrow>(codes, winners, column);
  return winners;
}

// `Narrow` says that the keys were 16 bits wide.
template <int K, bool Narrow, class L, class Allowed>
MOE_FN Winners<L, K> top_k_scan(const PerExpert<L> &keys, const Allowed &allowed) {
  Codes<L> codes = encode_keys<Narrow>(keys, allowed);
  if constexpr (K * L::kSlots > 128) {
    return scan_in_loop<K, Narrow>(codes);
  } else {
    Winners<L, K> winners{};
#pragma unroll
    for (int column = 0; column < K; ++column)
      take_best<Narrow>(codes, winners, column);
    return winners;
  }
}

} // namespace moe
