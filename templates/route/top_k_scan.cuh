// Top-k by K scans of the row. The quickest way for a few experts, and what the others fall back on for ties.
#pragma once

#include "core/lanes.cuh"
#include "route/winners.cuh"

namespace moe {

template <bool Narrow, class L, int K> MOE_FN void take_best(Codes<L> &codes, Winners<L, K> &winners, u32 column) {
  u32 best = kNoKey;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    best = max(best, codes.at[slot]);
  best = row_max<L>(best);

  u32 tagged = best;
  if constexpr (Narrow) {
#pragma unroll
    for (int slot = 0; slot < L::kSlots; ++slot)
      codes.at[slot] = codes.at[slot] == best ? kNoKey : codes.at[slot];
  } else {
    // By slot, since each slot's expert would take a register for as long as a loop of scans runs.
    u32 first = L::kSlots;
#pragma unroll
    for (int slot = L::kSlots - 1; slot >= 0; --slot)
      first = codes.at[slot] == best ? slot : first;
    const u32 offer = first < L::kSlots ? with_expert(0, L::expert(first)) : 0;
    tagged = row_max<L>(offer);
    const u32 taken = offer == tagged ? first : L::kSlots;
#pragma unroll
    for (u32 slot = 0; slot < L::kSlots; ++slot)
      codes.at[slot] = slot == taken ? kNoKey : codes.at[slot];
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
// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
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
