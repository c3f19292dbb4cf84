// A lane's part of a row's values.
#pragma once

#include "core/layout.cuh"

namespace moe {

// A value for each expert: this lane's part.
template <class L> struct PerExpert {
  static constexpr int kSlots = L::kSlots;
  float at[kSlots];
};

// A value for each of a row's `Count` output columns: this lane's part. Lanes take turns at columns.
template <class L, class T, int Count> struct Columns {
  static constexpr int kSlots = kCeilDiv<Count, L::kLanes>;
  T at[kSlots];

  static MOE_FN u32 column(int slot) { return slot * L::kLanes + L::lane(); }
  static MOE_FN bool holds(int slot) { return (slot + 1) * L::kLanes <= Count || column(slot) < Count; }
  // Sets a column, in the lane that holds it.
  MOE_FN void set(u32 target, T value) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot)
      at[slot] = column(slot) == target ? value : at[slot];
  }
};

} // namespace moe
