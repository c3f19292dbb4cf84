// Keeping the assembler to the order in which steps are written.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// The assembler moves no instruction across a profiler's event, and this one names no counter. Without it, the PDL wait
// rises above work that could precede it, and loads sink below work that needs the first of them.
// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN void keep_order() { asm volatile("pmevent.mask 0;" ::: "memory"); }

// As `ahead`, for an address in global memory.
template <class T> MOE_FN T *address_ahead(T *address) {
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

} // namespace moe
#endif
