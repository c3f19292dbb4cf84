// From the gradients of a sequence's sums to those of a row's logits.
//
// With h those of the probabilities p, and S the scores' sum, a score gets (h - sum(h * p)) / S.
#pragma once

#include "backward/store.cuh"
#include "balance/layout.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L> MOE_FN PerExpert<L> load_sum_gradients(Row row, i64 rows, const f32 *gradients) {
  return load_row<L>(
      place_in<L>(gradients + L::sequence_of(row.index, rows) * L::kExperts, reinterpret_cast<u64>(gradients)));
}

// `slopes` are those of the scores, over their sum.
template <class L>
MOE_FN PerExpert<L> through_probabilities(PerExpert<L> p, PerExpert<L> slopes, const PerExpert<L> &h) {
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    p.at[slot] = mul(p.at[slot], h.at[slot]);
  const float mean = sum_over_experts(p);
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    slopes.at[slot] = mul(slopes.at[slot], sub(h.at[slot], mean));
  return slopes;
}

// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <class L> MOE_FN PerExpert<L> through_softmax(const PerExpert<L> &x, Softmax softmax, const PerExpert<L> &h) {
  const PerExpert<L> p = softmax_at<L>(x, softmax);
  return through_probabilities(p, p, h);
}

// Called by: all 32 lanes of a warp. Shared memory: none. Barriers: none.
template <class L>
MOE_FN PerExpert<L> through_normalized(PerExpert<L> scores, PerExpert<L> slopes, const PerExpert<L> &h) {
  const float inverse = normalize(scores);
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    slopes.at[slot] = mul(slopes.at[slot], inverse);
  return through_probabilities(scores, slopes, h);
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L>
MOE_FN PerExpert<L> add_z_loss(Row row, i64 rows, PerExpert<L> gradients, const PerExpert<L> &x, Softmax softmax,
                               const f32 *of_sums) {
  const float factor = mul(logsumexp(softmax), mul(2.0F, of_sums[L::sequence_of(row.index, rows)]));
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    gradients.at[slot] = fma(softmax(x.at[slot]), factor, gradients.at[slot]);
  return gradients;
}

// A logit that is NaN or beyond 2^119 gets 0 too.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, class T, class... Guard>
MOE_FN void store_live_gradients(Row row, PerExpert<L> gradients, const PerExpert<L> &x, T *output,
                                 const Guard *...guard) {
  const bool is_padding = is_padding_row(row, guard...);
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    gradients.at[slot] = !is_padding && abs(x.at[slot]) <= 0x1p119F ? gradients.at[slot] : 0.0F;
  store_every_gradient(row, gradients, output);
}

} // namespace moe
