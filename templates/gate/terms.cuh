// The tensor cores multiply 16-bit values of one type. Other operands are split into bf16 terms whose sum is exact: an
// f16 into two, and an f32 into three. Each term is under 2^-7 of the one before.
#pragma once

#include "core/half.cuh"
#include "core/intrinsics/ahead.cuh"
#include "core/intrinsics/matrix.cuh"
#include "core/intrinsics/order.cuh"
#include "core/intrinsics/pairs.cuh"

namespace moe {

template <bool IsF16, int WeightTerms, int HiddenTerms> struct Operands16 {
  static constexpr bool kIsF16 = IsF16;
  static constexpr int kWeightTerms = WeightTerms;
  static constexpr int kHiddenTerms = HiddenTerms;
  static constexpr bool kHasLesserTerms = WeightTerms > 1 || HiddenTerms > 1;

  // Candidates 0 to 5 are the products of terms (2, 0), (1, 1), (0, 2), (1, 0), (0, 1) and (0, 0): the smallest first.
  // Those left out come to under 2^-21 of the last.
  static constexpr int kCandidates = 6;
  static MOE_FN constexpr int weight_term(int product) {
    return product < 3 ? 2 - product : static_cast<int>(product == 3);
  }
  static MOE_FN constexpr int hidden_term(int product) {
    return product < 3 ? product : static_cast<int>(product == 4);
  }
  static MOE_FN constexpr bool has(int product) {
    return weight_term(product) < WeightTerms && hidden_term(product) < HiddenTerms;
  }

  static MOE_FN void multiply_add(float (&sums)[4], const u32 (&a)[4], const u32 (&b)[2]) {
    if constexpr (IsF16)
      multiply_f16(sums, a, b);
    else
      multiply_bf16(sums, a, b);
  }
};

// Of eight neighbouring elements.
template <int Count> struct Terms {
  Vector<u32, 4> at[Count];

  MOE_FN void settle() {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i)
      at[i / 4].at[i % 4] = ahead(at[i / 4].at[i % 4]);
  }
};

// Takes the next term off two neighbours.
MOE_FN u32 take_term(float (&rest)[2]) {
  const u32 pair = pick_bytes(bits_of(rest[0]), bits_of(rest[1]), 0x7632);
#pragma unroll
  for (float &x : rest)
    x = sub(x, float_of(bits_of(x) & 0xffff0000U));
  return pair;
}

template <int Count, class T> MOE_FN Terms<Count> split(const Chunk<T, 8> &chunk) {
  Terms<Count> terms;
  if constexpr (Count == 1) {
    terms.at[0] = chunk.parts[0];
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float rest[2] = {chunk[2 * i], chunk[2 * i + 1]};
#pragma unroll
      for (auto &term : terms.at)
        term.at[i] = take_term(rest);
    }
  }
  return terms;
}

} // namespace moe
