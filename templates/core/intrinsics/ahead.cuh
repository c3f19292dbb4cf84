// Doing work sooner than the compiler would, or less of it.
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

// Keeps the block that it stands in behind a branch. Predicated off, each of its loads would still cost 4 cycles.
MOE_FN void seldom() { asm volatile("nanosleep.u32 0;"); }

} // namespace moe
#endif
