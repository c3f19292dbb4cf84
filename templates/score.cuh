// Elementwise scores, and the selection bias.
#pragma once

#include "layout.cuh"

namespace moe {

constexpr float kLog2E = 1.44269504F;

MOE_FN float sigmoid(float x) { return fast_reciprocal(add(1.0F, fast_exp2(mul(x, -kLog2E)))); }

// max(x, 0) + log1p(u) with u = exp(-|x|). The polynomial is a minimax fit of log1p(u) / u on [0, 1], so the
// lower tail keeps its relative accuracy.
MOE_FN float softplus(float x) {
  const float u = fast_exp2(mul(abs(x), -kLog2E));
  float series = -0.00877894275F;
  series = fma(series, u, 0.0449866019F);
  series = fma(series, u, -0.109022856F);
  series = fma(series, u, 0.178472042F);
  series = fma(series, u, -0.245368645F);
  series = fma(series, u, 0.332840651F);
  series = fma(series, u, -0.499981791F);
  series = fma(series, u, 1.0F);
  return fma(series, u, max(x, 0.0F));
}

// `Values` is PerExpert or Columns.
template <float (*Function)(float), class Values> MOE_FN Values map(Values x) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot)
    x.at[slot] = Function(x.at[slot]);
  return x;
}

template <float (*Function)(float), class Values> MOE_FN Values score(const Values &logits) {
  return map<Function>(map<nan_to_lowest>(logits));
}

template <class Values> MOE_FN Values add_bias(Values x, const Values &bias) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot)
    x.at[slot] = add(x.at[slot], bias.at[slot]);
  return x;
}

// An expert whose logit is NaN ranks last, whatever its key was.
template <class L> MOE_FN PerExpert<L> sink_nan(PerExpert<L> keys, const PerExpert<L> &logits) {
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    keys.at[slot] = is_nan(logits.at[slot]) ? -infinity() : keys.at[slot];
  return keys;
}

} // namespace moe
