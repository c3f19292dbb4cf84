// Reading a row from global memory.
#pragma once

#include "core/chunk.cuh"
#include "core/intrinsics/ahead.cuh"
#include "core/intrinsics/order.cuh"
#include "route/values.cuh"

namespace moe {

// Slots past the row's end get earlier values again, which keeps every load in bounds and unconditional.
template <class L> MOE_FN u32 lane_start() { return L::holds(0) ? L::expert(0) : 0; }
template <class L> MOE_FN u32 chunk_offset(int chunk) {
  return L::holds(chunk * L::kWidth) ? chunk * L::kLanes * L::kWidth : 0;
}

template <class T> struct LanePlace {
  const T *first;
  u32 misalignment; // of any row in this launch, so that a branch on it is uniform
};

// `address_bits` is the OR of every address that `row` can have.
template <class L, class T> MOE_FN LanePlace<T> place_in(const T *row, u64 address_bits) {
  return {row + lane_start<L>(), static_cast<u32>(address_bits % (sizeof(T) * kEvenShare<L::kWidth, 16 / sizeof(T)>))};
}

template <class L, bool MayMisalign = true, class T> MOE_FN PerExpert<L> load_row(LanePlace<T> place) {
  PerExpert<L> values;
  if constexpr (L::kWidth % 2 == 1) {
#pragma unroll
    for (int slot = 0; slot < L::kSlots; ++slot)
      values.at[slot] = widen(place.first[chunk_offset<L>(slot / L::kWidth) + slot % L::kWidth]);
  } else {
    Chunk<T, L::kWidth> chunks[L::kChunks] = {};
    if (place.misalignment == 0) {
#pragma unroll
      for (int chunk = 0; chunk < L::kChunks; ++chunk)
        chunks[chunk].load_vector(place.first + chunk_offset<L>(chunk));
    }
    // Not an `else`, so that the jump over it is made while the loads are in flight.
    if (MayMisalign && ahead(place.misalignment) != 0) {
      seldom();
#pragma unroll
      for (int chunk = 0; chunk < L::kChunks; ++chunk)
        chunks[chunk].load_elements(place.first + chunk_offset<L>(chunk));
    }
#pragma unroll
    for (int slot = 0; slot < L::kSlots; ++slot)
      values.at[slot] = chunks[slot / L::kWidth][slot % L::kWidth];
  }
  return values;
}

template <class L, class T> MOE_FN LanePlace<T> place_of_logits(Row row, const T *logits, i64 row_stride) {
  return place_in<L>(logits + row.index * row_stride, reinterpret_cast<u64>(logits) | row_stride * sizeof(T));
}

// `logits` needs only the alignment of its elements.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, class T> MOE_FN PerExpert<L> load_logits(Row row, const T *logits, i64 row_stride) {
  return load_row<L>(place_of_logits<L>(row, logits, row_stride));
}

// The same in two steps, of which the first can precede the PDL wait.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, class T> MOE_FN LanePlace<T> locate_logits(Row row, const T *logits, i64 row_stride) {
  const LanePlace<T> place = place_of_logits<L>(row, logits, row_stride);
  return {address_ahead(place.first), ahead(place.misalignment)};
}
template <class L, class T> MOE_FN PerExpert<L> load_logits(LanePlace<T> place) { return load_row<L>(place); }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L> MOE_FN PerExpert<L> load_table(const f32 *table) {
  return load_row<L>(place_in<L>(table, reinterpret_cast<u64>(table)));
}

} // namespace moe
