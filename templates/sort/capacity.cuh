// The same room for every expert.
#pragma once

#include "core/types.cuh"

namespace moe {

struct Capacity {
  u32 size;

  // Of an expert's slot that has `rank` others before it. One that finds no room is dropped.
  MOE_FN i32 position(i32 expert, u32 rank) const { return rank < size ? static_cast<i32>(expert * size + rank) : -1; }
  MOE_FN i32 kept(u32 count) const { return static_cast<i32>(min(count, size)); }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class S> MOE_FN Capacity capacity_of(i64 size) { return {static_cast<u32>(size)}; }

} // namespace moe
