// Copying a token's row to each of its positions. The grid starts with `kParts` blocks for each token.
#pragma once

#include "stream/at_most_one.cuh"
#include "stream/slots.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN AtMostOne<Place<R>> place_if_token(Place<R> place, i64 rows) {
  return {place, place.row < static_cast<u32>(rows)};
}

template <bool IsAligned, class R, class T, int K>
MOE_FN void store_copies(Place<R> place, const Elements<R, T> &row, const RowSlots<i32, K> &positions, T *matrix,
                         i64 sorted_rows) {
#pragma unroll
  for (int k = 0; k < K; ++k) {
    T *target = address_in(matrix, place, positions.at[k]);
    if (is_within(positions.at[k], sorted_rows))
      store_vectors<IsAligned>(place, row, target);
  }
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T, int K>
MOE_FN void scatter_row(Place<R> place, const Elements<R, T> &row, const RowSlots<i32, K> &positions, T *matrix,
                        i64 sorted_rows) {
  if (takes_vectors<R>(matrix, R::kWidth))
    store_copies<true>(place, row, positions, matrix, sorted_rows);
  else
    store_copies<false>(place, row, positions, matrix, sorted_rows);
}

} // namespace moe
