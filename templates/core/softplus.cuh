// log(1 + exp(x)).
#pragma once

#include "core/intrinsics/fast_exp.cuh"
#include "core/types.cuh"

namespace moe {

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

} // namespace moe
