// The address of a row of global memory, by one instruction. If it could see what `start` is made of, the compiler
// would take the sum apart, and spend five on each row.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// The result may be outside any tensor, if it is then not used.
template <class T> MOE_FN T *rows_after(T *start, unsigned rows, unsigned row_bytes) {
  unsigned char *bytes;
  asm("mov.b64 %0, %1;" : "=l"(bytes) : "l"(start));
  __builtin_assume(__isGlobal(bytes));
  return reinterpret_cast<T *>(bytes + 1ULL * rows * row_bytes);
}

} // namespace moe
#endif
