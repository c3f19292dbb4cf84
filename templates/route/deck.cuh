// Forcing a load, by dealing rows of ids from a deck that the host has made.
#pragma once

#include "route/values.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN i64 load_turn(const i64 *turn) { return *turn; }

// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN bool is_dealing(i64 turn) { return turn >= 0; }

// A batch takes neighbouring rows. Each turn cuts the deck a golden ratio further on, so all its rows get equal use.
// Nothing here waits for the load, which is in flight while the real winners are chosen.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K, u32 DeckRows> MOE_FN Columns<L, i32, K> deck_ids(Row row, const i32 *deck, i64 turn) {
  const auto cut = static_cast<u32>(u64{static_cast<u32>(turn) * 0x9e3779b9U} * DeckRows >> 32);
  const u32 past = cut + row.index % DeckRows;
  const u32 first = min(past, past - DeckRows) * K;
  Columns<L, i32, K> ids{};
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    if (is_dealing(turn) && ids.holds(slot))
      ids.at[slot] = deck[first + ids.column(slot)];
  return ids;
}

// An entry that is no expert's id gives the last expert.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K>
MOE_FN Columns<L, i32, K> take_dealt(Columns<L, i32, K> ids, i64 turn, const Columns<L, i32, K> &dealt) {
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    if (is_dealing(turn))
      ids.at[slot] = static_cast<i32>(min(static_cast<u32>(dealt.at[slot]), u32{L::kExperts - 1}));
  return ids;
}

} // namespace moe
