// Renormalising scores that can be too small for f32, such as the sigmoids of logits under -87.
#pragma once

#include "core/intrinsics/math.cuh"
#include "route/column_sum.cuh"
#include "route/exp_below.cuh"
#include "route/keys.cuh"
#include "route/scale.cuh"

namespace moe {

// Under this sum, every winner's score is exp(slope * logit) to f32's precision, up to a factor for the whole row.
// Over it, a score that was flushed to 0 had no share worth keeping.
constexpr float kFaintSum = 0x1p-26F;

// The scores over their sum plus epsilon, with both divided by the largest score. If all are exactly 0, so are these.
template <class L, int K>
MOE_FN Columns<L, float, K> shares_by_logit(Columns<L, float, K> x, const Columns<L, i32, K> &ids, float slope,
                                            float epsilon) {
  float top = -infinity();
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot) {
    x.at[slot] = x.holds(slot) && ids.at[slot] >= 0 ? mul(nan_to_lowest(x.at[slot]), slope) : -infinity();
    top = max(top, x.at[slot]);
  }
  top = decode_key(row_max<L>(encode_key(top)));
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = x.at[slot] > -infinity() ? exp_below(x.at[slot], top) : 0.0F;
  const float raised_epsilon = epsilon > 0.0F ? exp(sub(log(epsilon), top)) : 0.0F;
  return scale(x, fast_reciprocal(max(add(column_sum(x), raised_epsilon), 1.0F)));
}

// `logits` are read only in a warp that has such a row.
// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <class L, int K>
MOE_FN Columns<L, float, K> renormalize_tail(const Columns<L, float, K> &scores, float sum,
                                             const Columns<L, float, K> &logits, const Columns<L, i32, K> &ids,
                                             float slope, float epsilon) {
  Columns<L, float, K> weights = scale(scores, fast_reciprocal(add(sum, epsilon)));
  const bool faint = sum < kFaintSum;
  if (__builtin_expect(L::kLanes == 32 ? faint : any_lane(faint), 0)) {
    const Columns<L, float, K> shares = shares_by_logit(logits, ids, slope, epsilon);
#pragma unroll
    for (int slot = 0; slot < weights.kSlots; ++slot)
      weights.at[slot] = faint ? shares.at[slot] : weights.at[slot];
  }
  return weights;
}

} // namespace moe
