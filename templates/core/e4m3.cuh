// Rounding to fp8 e4m3, to nearest. What is too large becomes 448, and NaN stays NaN.
#pragma once

#include "core/chunk.cuh"
#include "core/intrinsics/convert_e4m3.cuh"

namespace moe {

constexpr float kLargestE4m3 = 448;

#ifndef MOE_CONVERTS_TO_E4M3
MOE_FN u32 round_to_e4m3(float x) {
  const float size = min(abs(x), kLargestE4m3);
  const u32 bits = bits_of(size);
  // Drop 20 of f32's 23 bits, with ties to even, and change the exponent's bias from 127 to 7.
  const u32 normal = ((bits + 0x7ffffU + (bits >> 20 & 1)) >> 20) - (120U << 3);
  // The last place of 2^14 is that of e4m3's subnormals, so the addition does the rounding.
  const u32 subnormal = bits_of(add(size, 0x1p14F)) & 0xfU;
  return is_nan(x) ? 0x7fU : (bits_of(x) >> 24 & 0x80U) | (size < 0x1p-6F ? subnormal : normal);
}

// `a` goes in the lowest byte.
MOE_FN u32 round_to_e4m3_word(float a, float b, float c, float d) {
  return round_to_e4m3(a) | round_to_e4m3(b) << 8 | round_to_e4m3(c) << 16 | round_to_e4m3(d) << 24;
}
#endif

// Bytes that are stored together.
template <int Width> struct Chunk<u8, Width> {
  static constexpr int kPart = Width / 4;
  Vector<u32, kPart> parts[1];
};

} // namespace moe
