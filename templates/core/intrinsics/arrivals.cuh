// Barriers in shared memory that count arrivals, so that one side can wait for the other without holding it up.
#pragma once

#include "core/intrinsics/copy.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// Each time `count` threads have arrived, a phase ends.
MOE_FN void expect_arrivals(unsigned long long *barrier, unsigned count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(count) : "memory");
}

MOE_FN void arrive(unsigned long long *barrier) {
  asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(barrier))
               : "memory");
}

// Once this thread's copies so far have landed. It returns at once.
MOE_FN void arrive_after_copies(unsigned long long *barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier)) : "memory");
}

// For the end of a phase, which must be the present one or the one before. All 32 lanes of a warp reach this.
MOE_FN void await_phase(unsigned long long *barrier, unsigned phase) {
#if __CUDA_ARCH__ >= 900
#define MOE_PHASE_TEST "try_wait"
#else
#define MOE_PHASE_TEST "test_wait"
#endif
  for (unsigned ended = 0; ended == 0;)
    asm volatile("{ .reg .pred p; mbarrier." MOE_PHASE_TEST ".parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(ended)
                 : "r"(shared_address(barrier)), "r"(phase % 2)
                 : "memory");
#undef MOE_PHASE_TEST
}

} // namespace moe
#endif
