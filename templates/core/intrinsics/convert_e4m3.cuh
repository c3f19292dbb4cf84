// The conversion to fp8 that sm_89 and later have. core/e4m3.cuh does without it elsewhere, and on the host.
#pragma once

#include "core/intrinsics/basic.cuh"

#if !defined(MOE_HOST_INTRINSICS) && __CUDA_ARCH__ >= 890
#define MOE_CONVERTS_TO_E4M3
namespace moe {

MOE_FN unsigned round_to_e4m3_word(float a, float b, float c, float d) {
  unsigned result;
  asm("{ .reg .b16 low, high;\n"
      "  cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\n"
      "  cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
      "  mov.b32 %0, {low, high}; }"
      : "=r"(result)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return result;
}

} // namespace moe
#endif
