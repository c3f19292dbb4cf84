// The rows of a router's losses, and how a row's scores become probabilities.
#pragma once

#include "backward/softmax.cuh"
#include "backward/winners.cuh"
#include "core/intrinsics/math.cuh"
#include "route/make_finite.cuh"

namespace moe {

template <int Experts, int Width, int RowsPerBlock, int Sequences, bool Interleaved, bool IsSoftmax, bool ZLoss>
struct BalanceLayout : Layout<Experts, 32, Width, RowsPerBlock> {
  static constexpr int kSequences = Sequences;
  static constexpr bool kIsSoftmax = IsSoftmax;
  static constexpr bool kZLoss = ZLoss;
  // Of a part in the workspace: the probabilities' sums, the counts' bits, and the z loss's sum.
  static constexpr int kPartWords = 2 * Experts + 1;

  static MOE_FN u32 length(i64 rows) { return (static_cast<u32>(rows) + Sequences - 1) / Sequences; }
  static MOE_FN u32 sequence_of(u32 row, i64 rows) { return Interleaved ? row % Sequences : row / length(rows); }
  // It may be past the last row, if the sequences do not divide them.
  static MOE_FN u32 row_at(u32 sequence, u32 position, i64 rows) {
    return Interleaved ? position * Sequences + sequence : sequence * length(rows) + position;
  }
};

// With no guard.
MOE_FN bool is_padding_row(Row /*row*/) { return false; }

MOE_FN float logsumexp(Softmax softmax) { return add(softmax.top, log(softmax.sum)); }

// Divides the scores by their sum plus 1e-20, and gives the factor.
template <class L> MOE_FN float normalize(PerExpert<L> &scores) {
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    scores.at[slot] = finite_score(scores.at[slot]);
  const float inverse = div(1.0F, add(sum_over_experts(scores), 1e-20F));
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    scores.at[slot] = mul(scores.at[slot], inverse);
  return inverse;
}

} // namespace moe
