// Ending a warp's work early.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// All 32 lanes of a warp reach this, and never return. The block's later barriers do not wait for them.
MOE_FN void leave() { asm volatile("exit;" ::: "memory"); }

} // namespace moe
#endif
