// Where a quantised matrix's scales go.
#pragma once

#include "stream/quantize.cuh"

namespace moe {

// `Groups` scales for each row. In column-major order, each of `Experts` has a matrix of its own, unless that is 0.
template <int Groups, bool ColumnMajor, int Experts> struct Scales {
  static constexpr int kGroups = Groups;
  static constexpr bool kColumnMajor = ColumnMajor;
  float *data;
  u32 height; // of a column

  MOE_FN float &at(u32 row, u32 group) const {
    if constexpr (!ColumnMajor)
      return data[u64{row} * Groups + group];
    const u32 expert = Experts == 0 ? 0 : row / height;
    return data[u64{expert * (Groups - 1) + group} * height + row];
  }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int Groups, bool ColumnMajor, int Experts>
MOE_FN Scales<Groups, ColumnMajor, Experts> locate_scales(i64 rows, float *scales) {
  const auto count = static_cast<u32>(rows);
  if constexpr (Experts > 0)
    return {scales, (count + Experts - 1) / Experts};
  return {scales, (count + 3) / 4 * 4};
}

// The vectors of a row that share a scale.
template <class R, class S> constexpr u32 kSharers = R::kVectors / S::kGroups;

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class S> MOE_FN void store_scales(Place<R> place, const Quantized<R> &quantized, S scales) {
#pragma unroll
  for (int i = 0; i < R::kUnroll; ++i)
    if (place.has(i) && place.vector(i) % kSharers<R, S> == 0)
      scales.at(place.row, place.vector(i) / kSharers<R, S>) = quantized.scales[i];
}

} // namespace moe
