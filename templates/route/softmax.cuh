// Softmax over a whole row.
#pragma once

#include "core/lanes.cuh"
#include "route/exp_below.cuh"
#include "route/keys.cuh"
#include "route/values.cuh"

namespace moe {

// The sum of up to 4096 terms in [0, 1], to 2^-38 each. Integer addition is associative, so the order in which a
// layout meets the terms cannot change the result.
//
// Adding 24 rounds a term to whole steps of 2^-19, which the sum's low bits count. What that lost is counted likewise,
// in steps of 2^-38: 0.3F is 157286 coarse steps and 212992 fine ones. 24 lies midway between 16 and 32, so a loss of
// either sign leaves the exponent alone.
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
// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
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

} // namespace moe
