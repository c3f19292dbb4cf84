// Keys as unsigned integers that order as the floats do.
#pragma once

#include "core/types.cuh"

namespace moe {

// 0 is below every key, so it stands for an expert that is taken, or may not be chosen.
[[maybe_unused]] constexpr u32 kNoKey = 0;

// What is known of the keys' low bits. Logits that are stored as f32 have often been rounded to 16 bits on their way.
enum class LowBits : unsigned char { Any, OftenZero, Zero };

// Negating the magnitude makes -0 equal +0, and leaves a key's trailing zero bits zero.
MOE_FN u32 encode_key(float key) {
  const u32 bits = bits_of(nan_to_lowest(key));
  return static_cast<i32>(bits) < 0 ? 0 - bits : bits | 0x80000000U;
}
MOE_FN float decode_key(u32 code) { return float_of(static_cast<i32>(code) < 0 ? code & 0x7fffffffU : 0 - code); }

} // namespace moe
