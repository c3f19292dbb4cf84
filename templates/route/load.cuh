// Reading a row from global memory.
#pragma once

#include "core/chunk.cuh"
#include "core/intrinsics/ahead.cuh"
#include "route/values.cuh"

namespace moe {

// Slots past the row's end get the first chunk's values, which keeps every load in bounds and unconditional.
template <class L> MOE_FN u32 chunk_start(int chunk) {
  return L::holds(chunk * L::kWidth) ? L::expert(chunk * L::kWidth) : 0;
}

// `address_bits` is the OR of every address that `row` can have in this launch, so the branch is uniform.
template <class L, bool MayMisalign = true, class T> MOE_FN PerExpert<L> load_row(const T *row, u64 address_bits) {
  PerExpert<L> values;
  if constexpr (L::kWidth % 2 == 1) {
#pragma unroll
    for (int slot = 0; slot < L::kSlots; ++slot)
      values.at[slot] = widen(row[chunk_start<L>(slot / L::kWidth) + slot % L::kWidth]);
  } else {
    Chunk<T, L::kWidth> chunks[L::kChunks] = {};
    const auto misalignment = static_cast<u32>(address_bits % alignof(Chunk<T, L::kWidth>));
    if (misalignment == 0) {
#pragma unroll
      for (int chunk = 0; chunk < L::kChunks; ++chunk)
        chunks[chunk].load_vector(row + chunk_start<L>(chunk));
    }
    // Not an `else`, so that the jump over it is made while the loads are in flight.
    if (MayMisalign && ahead(misalignment) != 0) {
      seldom();
#pragma unroll
      for (int chunk = 0; chunk < L::kChunks; ++chunk)
        chunks[chunk].load_elements(row + chunk_start<L>(chunk));
    }
#pragma unroll
    for (int slot = 0; slot < L::kSlots; ++slot)
      values.at[slot] = chunks[slot / L::kWidth][slot % L::kWidth];
  }
  return values;
}

// `logits` needs only the alignment of its elements.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, class T> MOE_FN PerExpert<L> load_logits(Row row, const T *logits, i64 row_stride) {
  return load_row<L>(logits + row.index * row_stride, reinterpret_cast<u64>(logits) | row_stride * sizeof(T));
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L> MOE_FN PerExpert<L> load_table(const f32 *table) {
  return load_row<L>(table, reinterpret_cast<u64>(table));
}

} // namespace moe
