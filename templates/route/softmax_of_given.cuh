// A renormalised softmax at any ids, with the bits of softmax_of_winners where they are a row's winners.
#pragma once

#include "core/intrinsics/math.cuh"
#include "route/column_sum.cuh"
#include "route/exp_below.cuh"
#include "route/keys.cuh"
#include "route/scale.cuh"

namespace moe {

// `scores` are the whole row's softmax at the ids. Over the best of them, `epsilon` is on the scale of the terms. If
// that one is the row's best too, it is lost in the rounding of their sum.
// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <class L, int K>
MOE_FN Columns<L, float, K> softmax_of_given(const Columns<L, float, K> &scores, Columns<L, float, K> z,
                                             const Columns<L, i32, K> &ids, float epsilon) {
  float top = -infinity();
  float best_score = 0.0F;
#pragma unroll
  for (int slot = 0; slot < z.kSlots; ++slot) {
    if (z.holds(slot) && ids.at[slot] >= 0) {
      top = max(top, z.at[slot]);
      best_score = max(best_score, scores.at[slot]);
    }
  }
  top = decode_key(row_max<L>(encode_key(top)));
  best_score = float_of(row_max<L>(bits_of(best_score)));
#pragma unroll
  for (int slot = 0; slot < z.kSlots; ++slot)
    z.at[slot] = ids.at[slot] < 0 ? 0.0F : exp_below(z.at[slot], top);
  const float divisor = add(column_sum(z), epsilon > 0.0F ? div(epsilon, best_score) : 0.0F);
  return scale(z, top > -infinity() || best_score > 0.0F ? fast_reciprocal(divisor) : 0.0F);
}

} // namespace moe
