// The weighted sum of a token's rows, in the order of its slots.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/sigmoid.cuh"
#include "stream/slots.cuh"

namespace moe {

// For each slot, the byte of `expert_outputs` at which the thread's first vector starts, or -1 if it is skipped. These
// and the weights are worked out ahead, so that with early routes only the loads follow the PDL wait.
template <int K> using Sources = RowSlots<i64, K>;

template <class R> MOE_FN i64 source_of(Place<R> place, u32 row, bool is_kept) {
  constexpr u32 kBytes = sizeof(typename R::Element);
  const u64 start = u64{row} * (R::kWidth * kBytes) + u64{place.first * (R::kLength * kBytes)};
  return ahead(is_kept ? static_cast<i64>(start) : -1);
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int K> MOE_FN Sources<K> find_by_position(Place<R> place, const i32 *positions, i64 sorted_rows) {
  const RowSlots<i32, K> rows = load_row_slots<R, K>(place, positions);
  Sources<K> sources;
#pragma unroll
  for (int k = 0; k < K; ++k)
    sources.at[k] = source_of(place, rows.at[k], is_within(rows.at[k], sorted_rows));
  return sources;
}

// `positions` may be null. Only their signs count.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int K> MOE_FN Sources<K> find_by_slot(Place<R> place, const i32 *positions) {
  RowSlots<i32, K> signs = {};
  if (positions != nullptr)
    signs = load_row_slots<R, K>(place, positions);
  Sources<K> sources;
#pragma unroll
  for (int k = 0; k < K; ++k)
    sources.at[k] = source_of(place, place.row * K + k, signs.at[k] >= 0);
  return sources;
}

// A skipped slot's weight may be NaN, and becomes 0.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int K, class T>
MOE_FN RowSlots<float, K> keep_weights(const Sources<K> &sources, const RowSlots<T, K> &weights) {
  RowSlots<float, K> kept;
#pragma unroll
  for (int k = 0; k < K; ++k)
    kept.at[k] = ahead(sources.at[k] < 0 ? 0.0F : widen(weights.at[k]));
  return kept;
}

// Loads the rows of `Count` slots from `first` on. A skipped slot's row stays 0, and is not read.
template <bool IsAligned, class R, class T, int K, int Count>
MOE_FN void load_sources(Place<R> place, const T *matrix, const Sources<K> &sources, int first,
                         Elements<R> (&rows)[Count]) {
#pragma unroll
  for (int k = 0; k < Count; ++k) {
    const i64 start = first + k < K ? sources.at[(first + k) % K] : -1;
    if (start >= 0)
      load_vectors<IsAligned>(place, rows[k],
                              reinterpret_cast<const T *>(reinterpret_cast<const u8 *>(matrix) + start));
  }
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T, int K>
MOE_FN Floats<R> sum_slots(Place<R> place, const T *matrix, const Sources<K> &sources,
                           const RowSlots<float, K> &weights) {
  // As many loads are in flight as 64 registers hold.
  constexpr int kBatch = kMin<K, kCeilDiv<256, sizeof(Elements<R>)>>;
  Floats<R> sums = {};
#pragma unroll
  for (int first = 0; first < K; first += kBatch) {
    Elements<R> rows[kBatch] = {};
    if (takes_vectors<R>(matrix, R::kWidth))
      load_sources<true>(place, matrix, sources, first, rows);
    else
      load_sources<false>(place, matrix, sources, first, rows);
#pragma unroll
    for (int k = 0; k < kBatch; ++k)
      if (first + k < K)
        sums = floats_of<R>(
            [&](int i, int j) { return fma(weights.at[(first + k) % K], rows[k].at[i][j], sums.at[i][j]); });
  }
  return sums;
}

// Without weights.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T, int K>
MOE_FN Floats<R> sum_slots(Place<R> place, const T *matrix, const Sources<K> &sources) {
  RowSlots<float, K> ones;
#pragma unroll
  for (int k = 0; k < K; ++k)
    ones.at[k] = 1;
  return sum_slots(place, matrix, sources, ones);
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN Floats<R> scale_sums(const Floats<R> &sums, float scale) {
  return floats_of<R>([&](int i, int j) { return mul(sums.at[i][j], scale); });
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN Floats<R> add_shared(const Floats<R> &sums, const Elements<R> &shared) {
  return floats_of<R>([&](int i, int j) { return add(shared.at[i][j], sums.at[i][j]); });
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T>
MOE_FN Floats<R> add_shared(const Floats<R> &sums, const Elements<R> &shared, RowSlots<T, 1> logit) {
  const float gate = sigmoid(widen(logit.at[0]));
  return floats_of<R>([&](int i, int j) { return fma(gate, shared.at[i][j], sums.at[i][j]); });
}

} // namespace moe
