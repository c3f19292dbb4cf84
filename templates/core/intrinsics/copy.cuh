// Copies from global to shared memory that pass no register.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

MOE_FN unsigned shared_address(const void *place) { return static_cast<unsigned>(__cvta_generic_to_shared(place)); }

// Starts on 16 aligned bytes. If they do not exist, nothing is read and the target becomes 0.
MOE_FN void start_copy(void *target, const void *source, bool exists = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)), "l"(source),
               "r"(exists ? 16 : 0)
               : "memory");
}

// Those of this thread.
MOE_FN void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

} // namespace moe
#endif
