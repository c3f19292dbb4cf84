// Atomics of 64 bits, on global memory.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// Predicated, since a branch would keep the work on either side of it apart.
MOE_FN void atomic_add_if(bool condition, long long *target, long long amount) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p red.global.add.u64 [%1], %2; }" ::"r"(unsigned{condition}),
               "l"(target), "l"(amount));
}

} // namespace moe
#endif
