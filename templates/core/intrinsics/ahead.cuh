// Doing work before the PDL wait.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// Has `x` worked out here, and not where it is used: before the PDL wait, it takes no time.
MOE_FN unsigned ahead(unsigned x) {
  asm volatile("" : "+r"(x));
  return x;
}
MOE_FN long long ahead(long long x) {
  asm volatile("" : "+l"(x));
  return x;
}

} // namespace moe
#endif
