// Comparisons that give a number, and so take no predicate.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// (bits << 1) | sign of x
MOE_FN unsigned shift_in_sign(unsigned bits, float x) { return __funnelshift_l(__float_as_uint(x), bits, 1); }
MOE_FN float one_if_greater(float a, float b) {
  float result;
  asm("set.gt.f32.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
// So 1 if either is NaN.
MOE_FN float one_unless_at_most(float a, float b) {
  float result;
  asm("set.gtu.f32.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

} // namespace moe
#endif
