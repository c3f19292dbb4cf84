// A row's K slots, of which every thread holds all.
#pragma once

#include "core/intrinsics/address.cuh"
#include "stream/row.cuh"

namespace moe {

template <class T, int K> struct RowSlots {
  T at[K];
};

// `table` is [rows, K].
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int K, class T> MOE_FN RowSlots<T, K> load_row_slots(Place<R> place, const T *table) {
  using Run = Vector<T, kEvenShare<K, 16 / sizeof(T)>>;
  constexpr int kLength = sizeof(Run) / sizeof(T);
  const T *row = table + u64{place.row} * K;
  RowSlots<T, K> slots;
  if (R::kAligned || reinterpret_cast<u64>(table) % sizeof(Run) == 0) {
#pragma unroll
    for (int k = 0; k < K; k += kLength) {
      const Run run = *reinterpret_cast<const Run *>(row + k);
#pragma unroll
      for (int j = 0; j < kLength; ++j)
        slots.at[k + j] = run.at[j];
    }
  } else {
#pragma unroll
    for (int k = 0; k < K; ++k)
      slots.at[k] = row[k];
  }
  return slots;
}

// Whether a position names a row of the buffer. As unsigned, a negative one is past any buffer's end.
MOE_FN bool is_within(i32 position, i64 sorted_rows) {
  return static_cast<u32>(position) < static_cast<u32>(sorted_rows);
}

// The thread's first vector in a row of a packed matrix. The row need not exist.
template <class R, class T> MOE_FN T *address_in(T *matrix, Place<R> place, u32 row) {
  return rows_after(matrix + place.first * R::kLength, row, R::kWidth * sizeof(T));
}

} // namespace moe
