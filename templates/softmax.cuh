// Softmax over a whole row, and over its winners alone.
#pragma once

#include "keys.cuh"
#include "lanes.cuh"
#include "score.cuh"

namespace moe {

// exp(x - top), where the values equal to an infinite top get 1. Only they make the difference NaN.
MOE_FN float exp_below(float x, float top) { return fast_exp2(mul(min(sub(nan_to_lowest(x), top), 0.0F), kLog2E)); }

// The sum of up to 4096 terms in [0, 1], to 2^-38 each. Integer addition is associative, so the order in which a
// layout meets the terms cannot change the result.
template <class L> struct ExactSum {
  static constexpr float kCoarse = 24.0F;          // floats near it step by 2^-19
  static constexpr float kFine = 24.0F * 0x1p-19F; // and near this by 2^-38
  u32 coarse = 0;
  u32 fine = 0;

  MOE_FN void include(float term) {
    const float rounded = add(term, kCoarse);
    coarse += bits_of(rounded) - bits_of(kCoarse);
    fine += bits_of(add(sub(term, sub(rounded, kCoarse)), kFine)) - bits_of(kFine);
  }
  MOE_FN float total() const {
    const auto fine_steps = static_cast<float>(static_cast<i32>(row_sum<L>(fine)));
    return fma(fine_steps, 0x1p-38F, mul(static_cast<float>(row_sum<L>(coarse)), 0x1p-19F));
  }
};

// The softmax of `logits` at `x`, which holds all of them or some.
template <class Values, class L> MOE_FN Values softmax(Values x, const PerExpert<L> &logits) {
  float top = -infinity();
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    if (L::holds(slot))
      top = max(top, logits.at[slot]);
  top = decode_key(row_max<L>(encode_key(top)));

  ExactSum<L> sum;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    sum.include(L::holds(slot) ? exp_below(logits.at[slot], top) : 0.0F);
  const float share = fast_reciprocal(sum.total());
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot)
    x.at[slot] = mul(exp_below(x.at[slot], top), share);
  return x;
}

// The first column holds the largest logit.
template <class L, int K> MOE_FN Columns<L, float, K> softmax_of_winners(Columns<L, float, K> x) {
  const float top = from_lane<L>(x.at[0], 0);
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = exp_below(x.at[slot], top);
  const float share = fast_reciprocal(column_sum(x));
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = mul(x.at[slot], share);
  return x;
}

} // namespace moe
