// Shared memory whose size the launch gives.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// The start of the block's dynamic shared memory, aligned to 16 bytes. It holds nothing until it is written.
// Called by: any thread. Shared memory: the launch's. Barriers: none.
template <class T> MOE_FN T *dynamic_shared() {
  extern __shared__ __align__(16) unsigned char dynamic_bytes[];
  return reinterpret_cast<T *>(dynamic_bytes);
}

} // namespace moe
#endif
