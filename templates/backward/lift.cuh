// Renormalised weights keep their proportions where the scores are too small for f32, and so do their gradients.
#pragma once

#include "core/lanes.cuh"
#include "route/exp_below.cuh"
#include "route/keys.cuh"
#include "route/values.cuh"

namespace moe {

// Under this z, a built-in score is an exponential to f32's precision.
[[maybe_unused]] constexpr float kTail = -20.0F;

template <class L, int K> MOE_FN float best_winner(const Columns<L, float, K> &z, const Columns<L, i32, K> &ids) {
  float best = -infinity();
#pragma unroll
  for (int slot = 0; slot < z.kSlots; ++slot)
    best = ids.at[slot] < 0 ? best : max(best, z.at[slot]);
  return decode_key(row_max<L>(encode_key(best)));
}

// Moves a z of `from` up to kTail.
struct Lift {
  float from;

  MOE_FN float distance() const { return sub(kTail, from); }
};

// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Lift find_lift(const Columns<L, float, K> &z, const Columns<L, i32, K> &ids) {
  const float best = best_winner(z, ids);
  return {best > -infinity() ? min(best, kTail) : kTail};
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, float, K> lift_logits(Columns<L, float, K> z, Lift lift) {
#pragma unroll
  for (int slot = 0; slot < z.kSlots; ++slot)
    z.at[slot] = nan_to_lowest(lift.from < kTail ? add(sub(z.at[slot], lift.from), kTail) : z.at[slot]);
  return z;
}

// A softmax's terms, of which the best winner's is 1.
// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <class L, int K>
MOE_FN Columns<L, float, K> terms_of_winners(Columns<L, float, K> z, const Columns<L, i32, K> &ids) {
  const float best = best_winner(z, ids);
#pragma unroll
  for (int slot = 0; slot < z.kSlots; ++slot)
    z.at[slot] = exp_below(z.at[slot], best);
  return z;
}

} // namespace moe
