// The residual's addition and RMSNorm.
//
// A row is cut into segments of 256 columns, each of which is a vector of 8 in every lane of one warp. Squares are
// summed in a lane, then over the warp, and then over the segments. So their order depends on the width alone.
#pragma once

#include "core/intrinsics/fast_inverse_sqrt.cuh"
#include "core/intrinsics/warp.cuh"
#include "stream/row.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN Floats<R> add_residual(const Elements<R> &hidden, const Elements<R> &residual) {
  return floats_of<R>([&](int i, int j) { return add(hidden.at[i][j], residual.at[i][j]); });
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T> MOE_FN Elements<R> load_norm_weights(Place<R> place, const T *weights) {
  return load_share(place, weights + place.first * R::kLength);
}

template <class R> struct alignas(16) Segments {
  static_assert(R::kLength == 8);
  static constexpr int kCount = kCeilDiv<R::kVectors, 32>;
  float sums[kRoundUp<kCount, 4>];

  // Calls `send(slot, sum)` in all lanes, for each of the warp's segments.
  template <class Send> MOE_FN void fill(Place<R> place, const Floats<R> &values, const Send &send) {
    float own[R::kUnroll];
#pragma unroll
    for (int i = 0; i < R::kUnroll; ++i) {
      float halves[2] = {};
#pragma unroll
      for (int j = 0; j < R::kLength; ++j)
        halves[j % 2] = fma(values.at[i][j], values.at[i][j], halves[j % 2]);
      own[i] = place.has(i) ? add(halves[0], halves[1]) : 0.0F;
    }
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2) {
#pragma unroll
      for (int i = 0; i < R::kUnroll; ++i)
        own[i] = add(own[i], float_of(shuffle_xor(bits_of(own[i]), mask)));
    }
#pragma unroll
    for (int i = 0; i < R::kUnroll; ++i)
      if (R::kRoom == R::kVectors || place.vector(i) / 32 < kCount)
        send(&sums[place.vector(i) / 32], own[i]);
  }

  MOE_FN float total() const {
    float quarters[4] = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      quarters[i % 4] = i < 4 ? sums[i] : add(quarters[i % 4], sums[i]);
    return add(add(quarters[0], quarters[1]), add(quarters[2], quarters[3]));
  }
};

// For a row that one block holds. Every thread gets the sum.
// Called by: every thread of the block, once. Shared memory: a float for each segment. Barriers: one of the block.
template <class R> MOE_FN float sum_squares(Place<R> place, const Floats<R> &values) {
  static_assert(R::kParts == 1);
  __shared__ Segments<R> segments;
  segments.fill(place, values, [](float *slot, float sum) {
    if (thread_index() % 32 == 0)
      *slot = sum;
  });
  sync_block();
  return segments.total();
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN float inverse_rms(float squares, float epsilon) {
  return fast_inverse_sqrt(fma(squares, 1.0F / R::kWidth, epsilon));
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, bool RoundsFirst, bool Offset>
MOE_FN Elements<R> normalize(const Floats<R> &values, float inverse, const Elements<R> &weights) {
  Floats<R> unit = floats_of<R>([&](int i, int j) { return mul(values.at[i][j], inverse); });
  if constexpr (RoundsFirst)
    unit = widen_row(round_row(unit));
  return round_row(floats_of<R>(
      [&](int i, int j) { return mul(unit.at[i][j], Offset ? add(1.0F, weights.at[i][j]) : weights.at[i][j]); }));
}

} // namespace moe
