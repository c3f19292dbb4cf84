// What the layouts of this folder share. In each, a thread takes `kUnroll` vectors of `kLength` neighbouring elements.
#pragma once

#include "core/types.cuh"

namespace moe {

template <class A> struct Floats {
  float at[A::kUnroll][A::kLength];
};

// Whether every row is aligned for whole vectors.
template <class A, class T> MOE_FN bool takes_vectors(const T *matrix, i64 stride) {
  return A::kAligned || (reinterpret_cast<u64>(matrix) | stride * sizeof(T)) % kMin<A::kLength * sizeof(T), 16> == 0;
}

// `valid_rows` may be null.
MOE_FN u32 clamp_rows(i64 rows, const i32 *valid_rows) {
  const i32 valid = valid_rows == nullptr ? static_cast<i32>(rows) : *valid_rows;
  return valid < 0 ? 0 : min(static_cast<u32>(valid), static_cast<u32>(rows));
}

} // namespace moe
