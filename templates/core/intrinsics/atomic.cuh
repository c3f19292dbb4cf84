// Atomics, on global or shared memory.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

MOE_FN void atomic_add(int *target, int amount) { atomicAdd(target, amount); }

} // namespace moe
#endif
