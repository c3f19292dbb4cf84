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
MOE_FN unsigned long long ahead(unsigned long long x) {
  return static_cast<unsigned long long>(ahead(static_cast<long long>(x)));
}
template <class T> MOE_FN T *ahead_in_shared(T *place) {
  return static_cast<T *>(__cvta_shared_to_generic(ahead(static_cast<unsigned>(__cvta_generic_to_shared(place)))));
}

// Gives `x` whatever its register holds, which takes no instruction.
MOE_FN void leave_unset(unsigned &x) { asm volatile("" : "=r"(x)); }
MOE_FN void leave_unset(float &x) { asm volatile("" : "=f"(x)); }

// Keeps the block that it stands in behind a branch. Predicated off, each of its loads would still cost 4 cycles.
MOE_FN void seldom() { asm volatile("nanosleep.u32 0;"); }

} // namespace moe
#endif
