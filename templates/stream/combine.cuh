// The weighted sum of a token's rows, in the order of its slots.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/sigmoid.cuh"
#include "stream/slots.cuh"

namespace moe {

// Where each slot's row is. With early routes, only the loads are then left for after the PDL wait.
template <class T, int K> struct Sources {
  const T *matrix;
  const T *addresses[K];
  bool is_kept[K];
  u32 skips_any;
};

template <int K, class T, class Address, class Keeps>
MOE_FN Sources<T, K> sources_of(const T *matrix, const Address &address, const Keeps &keeps) {
  Sources<T, K> sources = {matrix, {}, {}, 0};
#pragma unroll
  for (int k = 0; k < K; ++k) {
    sources.addresses[k] = address(k);
    sources.is_kept[k] = keeps(k);
    sources.skips_any |= keeps(k) ? 0 : 1;
  }
  sources.skips_any = ahead(sources.skips_any);
  return sources;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int K, class T>
MOE_FN Sources<T, K> find_by_position(Place<R> place, const i32 *positions, const T *matrix, i64 sorted_rows) {
  const RowSlots<i32, K> rows = load_row_slots<R, K>(place, positions);
  const auto address = [&](int k) {
    const T *first = address_in(matrix, place, rows.at[k]);
    return k < 16 ? address_ahead(first) : first; // more would crowd the registers
  };
  return sources_of<K>(matrix, address, [&](int k) { return is_within(rows.at[k], sorted_rows); });
}

// `positions` may be null. Only their signs count.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int K, class T>
MOE_FN Sources<T, K> find_by_slot(Place<R> place, const i32 *positions, const T *matrix) {
  RowSlots<i32, K> signs = {};
  if (positions != nullptr)
    signs = load_row_slots<R, K>(place, positions);
  const T *first = address_ahead(address_in(matrix, place, place.row * K));
  return sources_of<K>(matrix, [&](int k) { return first + k * R::kWidth; }, [&](int k) { return signs.at[k] >= 0; });
}

// A skipped slot's weight may be NaN, and becomes 0.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int K, class T, class W>
MOE_FN RowSlots<float, K> keep_weights(const Sources<T, K> &sources, const RowSlots<W, K> &weights) {
  RowSlots<float, K> kept;
#pragma unroll
  for (int k = 0; k < K; ++k)
    kept.at[k] = ahead(sources.is_kept[k] ? widen(weights.at[k]) : 0.0F);
  return kept;
}

template <bool IsAligned, bool KeepsAll, int First, class R, class T, int K, int Count>
MOE_FN void load_sources(Place<R> place, const Sources<T, K> &sources, Elements<R> (&rows)[Count]) {
#pragma unroll
  for (int k = 0; k < Count; ++k)
    if (KeepsAll || sources.is_kept[First + k])
      load_vectors<IsAligned>(place, rows[k], sources.addresses[First + k]);
}

// Adds the slots from `First` on, in batches of as many loads as 64 registers hold.
template <int First, class R, class T, int K>
MOE_FN Floats<R> add_slots(const Floats<R> &before, Place<R> place, const Sources<T, K> &sources,
                           const RowSlots<float, K> &weights) {
  constexpr int kCount = kMin<K - First, kCeilDiv<256, sizeof(Elements<R>)>>;
  Elements<R> rows[kCount] = {};             // a skipped slot's stays 0, and is not read
  if (R::kAligned && sources.skips_any == 0) // then nothing stands between the loads
    load_sources<true, true, First>(place, sources, rows);
  else if (takes_vectors<R>(sources.matrix, R::kWidth))
    load_sources<true, false, First>(place, sources, rows);
  else
    load_sources<false, false, First>(place, sources, rows);
  keep_order();

  Floats<R> sums = before;
#pragma unroll
  for (int k = 0; k < kCount; ++k)
    sums = floats_of<R>([&](int i, int j) { return fma(weights.at[First + k], rows[k].at[i][j], sums.at[i][j]); });
  if constexpr (First + kCount < K)
    return add_slots<First + kCount>(sums, place, sources, weights);
  else
    return sums;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T, int K>
MOE_FN Floats<R> sum_slots(Place<R> place, const Sources<T, K> &sources, const RowSlots<float, K> &weights) {
  return add_slots<0>(Floats<R>{}, place, sources, weights);
}

// Without weights.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T, int K> MOE_FN Floats<R> sum_slots(Place<R> place, const Sources<T, K> &sources) {
  RowSlots<float, K> ones;
#pragma unroll
  for (int k = 0; k < K; ++k)
    ones.at[k] = 1;
  return sum_slots(place, sources, ones);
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
