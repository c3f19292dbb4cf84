// A tensor of i32 or of i64.
#pragma once

#include "core/types.cuh"

namespace moe {

// Integers that are read in place, whichever width they have.
struct Indices {
  const void *data;
  i64 element_bytes; // 4 or 8

  MOE_FN i64 operator[](i64 i) const {
    return element_bytes == 8 ? static_cast<const i64 *>(data)[i] : static_cast<const i32 *>(data)[i];
  }
};

} // namespace moe
