// Loading, rounding and storing a thread's share of a row.
#pragma once

#include "core/half.cuh"
#include "core/intrinsics/convert_pairs.cuh"
#include "stream/row_layout.cuh"

namespace moe {

// As they lie in memory. Those past the row's end are 0.
template <class R, class T = typename R::Element> struct Elements {
  Chunk<T, R::kLength> at[R::kUnroll];
};

// Its 32 bits number `i`.
template <class C> MOE_FN auto &word_of(C &chunk, int i) { return chunk.parts[i / C::kPart].at[i % C::kPart]; }

MOE_FN void store_word(f32 *target, float word) { *target = word; }
MOE_FN void store_word(u8 *target, u32 word) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    target[i] = static_cast<u8>(word >> 8 * i);
}
template <class T> MOE_FN void store_word(T *target, u32 word) {
  target[0].bits = static_cast<unsigned short>(word);
  target[1].bits = static_cast<unsigned short>(word >> 16);
}

template <bool IsAligned, class T, int Length> MOE_FN void load_chunk(Chunk<T, Length> &chunk, const T *source) {
  if constexpr (IsAligned)
    chunk.load_vector(source);
  else
    chunk.load_elements(source);
}

template <bool IsAligned, class T, int Length> MOE_FN void store_chunk(T *target, const Chunk<T, Length> &chunk) {
  constexpr int kInWord = 4 / sizeof(T);
  if constexpr (IsAligned) {
    *reinterpret_cast<Chunk<T, Length> *>(target) = chunk;
  } else {
#pragma unroll
    for (int word = 0; word < Length / kInWord; ++word)
      store_word(target + word * kInWord, word_of(chunk, word));
  }
}

// For these two, the pointer is to the thread's first vector.
template <bool IsAligned, class R, class T>
MOE_FN void load_vectors(Place<R> place, Elements<R, T> &row, const T *source) {
#pragma unroll
  for (int i = 0; i < R::kUnroll; ++i)
    if (place.has(i))
      load_chunk<IsAligned>(row.at[i], source + i * (R::kThreads * R::kLength));
}

template <bool IsAligned, class R, class T>
MOE_FN void store_vectors(Place<R> place, const Elements<R, T> &row, T *target) {
#pragma unroll
  for (int i = 0; i < R::kUnroll; ++i)
    if (place.has(i))
      store_chunk<IsAligned>(target + i * (R::kThreads * R::kLength), row.at[i]);
}

// The thread's first vector, so that only its load is left for after the PDL wait.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T> MOE_FN const T *find_share(Place<R> place, const T *matrix, i64 stride = R::kWidth) {
  return address_ahead(matrix + place.offset(stride));
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T> MOE_FN Elements<R, T> load_share(Place<R> place, const T *source) {
  Elements<R, T> row = {};
  if (takes_vectors<R>(source, 0))
    load_vectors<true>(place, row, source);
  else
    load_vectors<false>(place, row, source);
  return row;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T>
MOE_FN void store_share(Place<R> place, const Elements<R, T> &row, T *matrix, i64 stride = R::kWidth) {
  T *target = matrix + place.offset(stride);
  if (takes_vectors<R>(matrix, stride))
    store_vectors<true>(place, row, target);
  else
    store_vectors<false>(place, row, target);
}

// `value(i, j)` gives element j of vector i.
template <class R, class Value> MOE_FN Floats<R> floats_of(const Value &value) {
  Floats<R> floats;
#pragma unroll
  for (int i = 0; i < R::kUnroll; ++i) {
#pragma unroll
    for (int j = 0; j < R::kLength; ++j)
      floats.at[i][j] = value(i, j);
  }
  return floats;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN Floats<R> widen_row(const Elements<R> &row) {
  return floats_of<R>([&](int i, int j) { return row.at[i][j]; });
}

// The 32 bits that start at `values`.
MOE_FN float rounded_word(f32 /*type*/, const float *values) { return values[0]; }
MOE_FN u32 rounded_word(bf16 /*type*/, const float *values) { return round_to_bf16_pair(values[0], values[1]); }
MOE_FN u32 rounded_word(f16 /*type*/, const float *values) { return round_to_f16_pair(values[0], values[1]); }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN Elements<R> round_row(const Floats<R> &floats) {
  using T = typename R::Element;
  constexpr int kInWord = 4 / sizeof(T);
  Elements<R> row;
#pragma unroll
  for (int i = 0; i < R::kUnroll; ++i) {
#pragma unroll
    for (int word = 0; word < R::kLength / kInWord; ++word)
      word_of(row.at[i], word) = rounded_word(T{}, &floats.at[i][word * kInWord]);
  }
  return row;
}

} // namespace moe
