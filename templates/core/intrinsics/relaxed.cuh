// Words of global memory that other blocks of the launch read or write meanwhile. Each is moved whole, through L2.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

MOE_FN void store_relaxed(unsigned long long *target, unsigned long long word) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(target), "l"(word) : "memory");
}
// These two take a place that is aligned to 16 bytes.
MOE_FN void store_relaxed(unsigned long long *target, unsigned long long first, unsigned long long second) {
  asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(target), "l"(first), "l"(second) : "memory");
}
MOE_FN void load_relaxed(const unsigned long long *source, unsigned long long (&words)[2]) {
  asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(words[0]), "=l"(words[1])
               : "l"(source)
               : "memory");
}

// The same in all the blocks of a launch. A graph's replays may share one.
MOE_FN unsigned long long launch_id() {
  unsigned long long id;
  asm volatile("mov.u64 %0, %%gridid;" : "=l"(id));
  return id;
}

// After each failed try at reading a word. Half a minute or more of them fail the launch.
MOE_FN void keep_waiting(unsigned tries) {
  if (tries == 1U << 27)
    asm volatile("trap;");
}

} // namespace moe
#endif
