// Programmatic dependent launch. Before sm_90, stream order alone does the waiting.
#pragma once

#include "core/intrinsics/order.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// The next kernel may launch once every block has called this, or has ended.
// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN void pdl_trigger() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Returns once the previous kernel has ended, and its writes can be read.
// Called by: every thread, before it reads what that kernel wrote, or writes at all.
// Shared memory: none.
// Barriers: none.
MOE_FN void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  keep_order();
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

} // namespace moe
#endif
