// Two bf16 values in a word, the first in its low half.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// It skips a NaN.
MOE_FN unsigned max_of_pairs(unsigned a, unsigned b) {
  unsigned result;
  asm("max.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}
// A NaN result is positive.
MOE_FN unsigned fma_of_pairs(unsigned a, unsigned b, unsigned c) {
  unsigned result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// Each digit of `choice` picks one of the eight bytes, from the low end of `a`. With 8 added, it picks that byte's
// sign, as 0x00 or 0xff.
MOE_FN unsigned pick_bytes(unsigned a, unsigned b, unsigned choice) {
  unsigned result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(choice));
  return result;
}

} // namespace moe
#endif
