// A gate's operand when the norm is folded into the product. The router divides the logits by the root mean square.
#pragma once

#include "gate/lines.cuh"

namespace moe {

template <class G, bool Offset, bool AddsResidual> struct FoldedSource {
  using Source = LineSource<G, G::kRowLines, bf16>;
  Source hidden;
  Source residual;
  LineSource<G, 1, bf16> gains;
  Lines<bf16, 1> first_gains;

  // The sum and the product are each rounded to bf16.
  template <bool IsIdle> MOE_FN Lines<bf16, G::kRowLines> load(int step) const {
    constexpr u32 kOnes = 0x3f803f80U;
    auto lines = hidden.template load<IsIdle>(step);
    const auto others = AddsResidual ? residual.template load<IsIdle>(step) : lines;
    const auto weights = step == 0 ? first_gains : gains.load(step);
#pragma unroll
    for (int i = 0; i < 16 * G::kRowLines; ++i) {
      u32 &pair = lines.at[i / 16][i / 4 % 4].parts[0].at[i % 4];
      if constexpr (AddsResidual)
        pair = fma_of_pairs(pair, kOnes, others.at[i / 16][i / 4 % 4].parts[0].at[i % 4]);
      pair = fma_of_pairs(pair, weights.at[0][i / 4 % 4].parts[0].at[i % 4], Offset ? pair : 0);
    }
    return lines;
  }
};

// It loads the norm's weights, and nothing else yet.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class G, bool Offset, class... Residual>
MOE_FN FoldedSource<G, Offset, sizeof...(Residual) == 1>
fold_norm(i64 rows, const LineSource<G, G::kRowLines, bf16> &hidden, const bf16 *weights, Residual... residual) {
  const LineSource<G, 1, bf16> gains(weights, 0, 0, G::first_row() < static_cast<u32>(rows) ? 1 : 0);
  auto second = hidden;
  ((second = locate_hidden<G>(rows, residual)), ...);
  return {hidden, second, gains, gains.load(0)};
}

} // namespace moe
