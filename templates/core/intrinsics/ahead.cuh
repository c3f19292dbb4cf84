// Doing work sooner than the compiler would.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// Has `x` worked out here, and not where it is used. Before the PDL wait, it takes no time; before a short `if`, it
// spares that a branch.
MOE_FN unsigned ahead(unsigned x) {
  asm volatile("" : "+r"(x));
  return x;
}
MOE_FN int ahead(int x) { return static_cast<int>(ahead(static_cast<unsigned>(x))); }
MOE_FN float ahead(float x) { return float_of(ahead(bits_of(x))); }
MOE_FN long long ahead(long long x) {
  asm volatile("" : "+l"(x));
  return x;
}

} // namespace moe
#endif
