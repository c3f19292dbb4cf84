// An activation whose two factors are each rounded before their product is.
#pragma once

#include "core/intrinsics/pairs.cuh"
#include "stream/activation.cuh"
#include "stream/row.cuh"

namespace moe {

// For a formula whose second factor is u itself.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T> MOE_FN Elements<R> plain_u(const Operands<R, InputForm::Halves, T> &operands) {
  Elements<R> row;
#pragma unroll
  for (int i = 0; i < R::kUnroll; ++i)
    row.at[i] = operands.runs[i][1];
  return row;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T>
MOE_FN Elements<R> multiply_factors(const Elements<R, T> &left, const Elements<R, T> &right) {
  return round_row(floats_of<R>([&](int i, int j) { return mul(left.at[i][j], right.at[i][j]); }));
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN Elements<R> multiply_factors(const Elements<R, bf16> &left, const Elements<R, bf16> &right) {
  constexpr u32 kMinusZeros = 0x80008000U; // adding them changes no sign
  Elements<R> row;
#pragma unroll
  for (int i = 0; i < R::kUnroll; ++i) {
#pragma unroll
    for (int j = 0; j < R::kLength / 2; ++j)
      word_of(row.at[i], j) = fma_of_pairs(word_of(left.at[i], j), word_of(right.at[i], j), kMinusZeros);
  }
  return row;
}

} // namespace moe
