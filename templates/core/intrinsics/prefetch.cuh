// Asking for memory ahead of its use.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// It reads no value, and every write goes through L2, so it is safe while another kernel writes there.
MOE_FN void prefetch_to_l2(const void *address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

} // namespace moe
#endif
