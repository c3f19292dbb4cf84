// Quantising a row to fp8 e4m3. A NaN stays NaN, and has no effect on any scale.
#pragma once

#include "core/e4m3.cuh"
#include "core/intrinsics/fast_exp.cuh"
#include "core/intrinsics/math.cuh"
#include "core/intrinsics/pairs.cuh"
#include "core/intrinsics/warp.cuh"
#include "stream/row.cuh"

namespace moe {

constexpr int kScaleGroup = 128; // columns

// Whose arithmetic to follow. The engines' results differ where a quotient is close to a tie.
enum class Like : u8 { Vllm, VllmTriton, Sglang, DeepEp };

template <class R> struct Quantized {
  Elements<R, u8> bytes;
  float scales[R::kUnroll]; // of each vector
};

// `x` over a scale, as `x` times `inverse`. If `Exact`, the remainder corrects that to the rounded quotient.
template <bool Exact> struct Divider {
  float scale;
  float inverse;

  MOE_FN float operator()(float x) const {
    const float guess = mul(x, inverse);
    if constexpr (Exact) // `min` drops the NaN that an infinite `x` leaves
      return fma(-min(fma(guess, scale, -x), 0x1p120F), inverse, guess);
    return guess;
  }
};

// Rounded as a division would round it, with no branch. `x` and its inverse must both be normal.
MOE_FN float inverse_of(float x) {
  const float guess = fast_reciprocal(x);
  return fma(guess, fma(-x, guess, 1.0F), guess);
}

// For a group, or a row, whose largest magnitude is `largest`.
template <Like Whose, bool IsRow, bool PowerOfTwo> MOE_FN auto divider_for(float largest) {
  constexpr bool kIsVllm = Whose == Like::Vllm;
  // A reciprocal of more than 2^126 would be flushed to 0. Larger values saturate.
  const float size = min(max(largest, Whose == Like::DeepEp ? 1e-4F : 1e-10F), 0x1p126F);
  const float scale = kIsVllm ? Divider<true>{kLargestE4m3, 1 / kLargestE4m3}(size) : mul(size, 1 / kLargestE4m3);
  if constexpr (PowerOfTwo) {
    const u32 bits = (bits_of(kIsVllm ? max(scale, 1e-10F) : scale) + 0x7fffffU) & 0x7f800000U;
    return Divider<false>{float_of(bits), float_of(0x7f000000U - bits)};
  } else if constexpr (kIsVllm) {
    const float raised = IsRow ? max(scale, 1 / (kLargestE4m3 * 512)) : scale;
    return Divider<IsRow>{raised, inverse_of(raised)};
  } else if constexpr (Whose == Like::DeepEp) {
    return Divider<false>{scale, Divider<true>{size, inverse_of(size)}(kLargestE4m3)};
  } else if constexpr (Whose == Like::Sglang && !IsRow) {
    return Divider<false>{scale, mul(kLargestE4m3, fast_reciprocal(size))};
  } else {
    return Divider<false>{scale, fast_reciprocal(scale)};
  }
}

// As bits, which order as magnitudes do.
template <class T, int Length> MOE_FN u32 largest_in(const Chunk<T, Length> &vector) {
  float halves[2] = {};
#pragma unroll
  for (int j = 0; j < Length; ++j)
    halves[j % 2] = max(halves[j % 2], abs(vector[j]));
  return bits_of(max(halves[0], halves[1]));
}
template <int Length> MOE_FN u32 largest_in(const Chunk<bf16, Length> &vector) {
  u32 pair = 0;
#pragma unroll
  for (int j = 0; j < Length / 2; ++j)
    pair = max_of_pairs(pair, word_of(vector, j) & 0x7fff7fffU);
  return max(pair << 16, pair & 0xffff0000U);
}

// Over each `Lanes` neighbouring lanes.
template <int Lanes> MOE_FN u32 max_in_group(u32 x) {
  if constexpr (Lanes == 32) {
    return warp_max(x);
  } else if constexpr (Lanes == 16) {
    // Two reductions side by side take less time than four shuffles in a row.
    const bool is_upper = thread_index() % 32 >= 16;
    const u32 lower = warp_max(is_upper ? 0 : x);
    const u32 upper = warp_max(is_upper ? x : 0);
    return is_upper ? upper : lower;
  } else {
#pragma unroll
    for (int mask = 1; mask < Lanes; mask *= 2)
      x = max(x, shuffle_xor(x, mask));
    return x;
  }
}

// `divider_of(i)` gives that of vector i.
template <class R, class DividerOf> MOE_FN Quantized<R> divide(const Elements<R> &row, const DividerOf &divider_of) {
  Quantized<R> result;
#pragma unroll
  for (int i = 0; i < R::kUnroll; ++i) {
    const auto over = divider_of(i);
    const auto &x = row.at[i];
    result.scales[i] = over.scale;
#pragma unroll
    for (int j = 0; j < R::kLength; j += 4)
      result.bytes.at[i].parts[0].at[j / 4] =
          round_to_e4m3_word(over(x[j]), over(x[j + 1]), over(x[j + 2]), over(x[j + 3]));
  }
  return result;
}

// Called by: all lanes of a warp. Shared memory: none. Barriers: none.
template <class R, Like Whose, bool PowerOfTwo> MOE_FN Quantized<R> quantize_groups(const Elements<R> &row) {
  return divide(row, [&](int i) {
    const u32 largest = max_in_group<kScaleGroup / R::kLength>(largest_in(row.at[i]));
    return divider_for<Whose, /*IsRow=*/false, PowerOfTwo>(float_of(largest));
  });
}

// Called by: every thread of the block. Shared memory: a word for each warp. Barriers: two of the block.
template <class R, Like Whose> MOE_FN Quantized<R> quantize_row(const Elements<R> &row) {
  static_assert(R::kParts == 1);
  __shared__ u32 of_warps[R::kThreads / 32];
  const u32 lane = thread_index() % 32;
  u32 largest = 0;
#pragma unroll
  for (int i = 0; i < R::kUnroll; ++i)
    largest = max(largest, largest_in(row.at[i]));
  largest = warp_max(largest);
  if (lane == 0)
    of_warps[thread_index() / 32] = largest;
  sync_block();
  largest = warp_max(lane < R::kThreads / 32 ? of_warps[lane] : 0);
  sync_block(); // before the block's next row
  const auto over = divider_for<Whose, /*IsRow=*/true, /*PowerOfTwo=*/false>(float_of(largest));
  return divide(row, [&](int /*i*/) { return over; });
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN float load_tensor_scale(const float *tensor_scale) { return *tensor_scale; }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN Quantized<R> quantize_by_scale(const Elements<R> &row, float scale) {
  const Divider<false> over = {scale, div(1.0F, scale)};
  return divide(row, [&](int /*i*/) { return over; });
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN Elements<R, u8> bytes_of(const Quantized<R> &quantized) { return quantized.bytes; }

} // namespace moe
