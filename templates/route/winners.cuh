// What every way to select starts from, and what it gives.
#pragma once

#include "route/expert_set.cuh"
#include "route/keys.cuh"
#include "route/values.cuh"

namespace moe {

// Keys that were 16 bits wide end in 13 zero bits or more. With the expert there, no two keys tie.
constexpr u32 kExpertBits = 0xfffU;
MOE_FN u32 with_expert(u32 code, u32 expert) { return code + (kExpertBits - expert); }
MOE_FN i32 expert_of(u32 code) { return static_cast<i32>(~code & kExpertBits); }
MOE_FN u32 without_expert(u32 code) { return code & ~kExpertBits; }

template <class L> struct Codes {
  u32 at[L::kSlots];
};

template <bool WithExpert, class L, class Allowed>
MOE_FN Codes<L> encode_keys(const PerExpert<L> &keys, const Allowed &allowed) {
  Codes<L> codes;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot) {
    const u32 code = with_expert(encode_key(keys.at[slot]), WithExpert ? L::expert(slot) : kExpertBits);
    codes.at[slot] = allowed.has(slot) ? code : kNoKey;
  }
  return codes;
}

// Best first. Every id is in range, in the slots that hold no column too.
template <class L, int K> struct Winners {
  Columns<L, i32, K> ids;
  Columns<L, float, K> keys;
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, i32, K> ids_of(const Winners<L, K> &winners) { return winners.ids; }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, float, K> keys_of(const Winners<L, K> &winners) { return winners.keys; }

} // namespace moe
