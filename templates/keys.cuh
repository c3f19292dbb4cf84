// Keys as unsigned integers that order as the floats do.
#pragma once

#include "layout.cuh"

namespace moe {

// 0 is below every key, so it stands for an expert that is taken, or may not be chosen.
constexpr u32 kNoKey = 0;

// Negating the magnitude makes -0 equal +0, and leaves a key's trailing zero bits zero.
MOE_FN u32 encode_key(float key) {
  const u32 bits = bits_of(nan_to_lowest(key));
  return static_cast<i32>(bits) < 0 ? 0 - bits : bits | 0x80000000U;
}
MOE_FN float decode_key(u32 code) { return float_of(static_cast<i32>(code) < 0 ? code & 0x7fffffffU : 0 - code); }

// Keys that were 16 bits wide end in 13 zero bits or more. With the expert there, no two keys tie.
constexpr u32 kExpertBits = 0xfffU;
MOE_FN u32 with_expert(u32 code, u32 expert) { return code + (kExpertBits - expert); }
MOE_FN i32 expert_of(u32 code) { return static_cast<i32>(~code & kExpertBits); }
MOE_FN u32 without_expert(u32 code) { return code & ~kExpertBits; }
// The same order as a float; +inf becomes NaN.
MOE_FN float untied(float key, u32 expert) { return decode_key(with_expert(encode_key(key), expert)); }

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

template <class L, int K> MOE_FN Columns<L, i32, K> ids_of(const Winners<L, K> &winners) { return winners.ids; }
template <class L, int K> MOE_FN Columns<L, float, K> keys_of(const Winners<L, K> &winners) { return winners.keys; }

} // namespace moe
