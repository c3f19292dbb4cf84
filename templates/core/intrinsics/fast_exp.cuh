// One special-function instruction each, good to about 2^-22. Denormals count as 0.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

MOE_FN float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
MOE_FN float fast_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

} // namespace moe
#endif
