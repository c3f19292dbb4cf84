// The gate's product for f32 weights.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "gate/slices.cuh"

namespace moe {

// Tensor cores would round f32 weights, so these are multiplied one by one.
template <class G, class T>
MOE_FN void project_slice(SliceSums<G> &slices, const GateWeights<G, f32> &weights,
                          const LineSource<G, G::kTileRows, 1, T> &hidden) {
  float sums[G::kTileRows][2] = {};
#pragma unroll 1
  for (int step = 0; step < G::kSteps; ++step) {
    const auto x = hidden.load(step);
    const auto w = step == 0 ? weights.first : weights.source.load(step);
#pragma unroll
    for (int i = 0; i < 32; ++i) {
#pragma unroll
      for (int row = 0; row < G::kTileRows; ++row)
        sums[row][i % 2] = fma(w.at[0][i / 8][i % 8], x.at[row][i / 8][i % 8], sums[row][i % 2]);
    }
  }
#pragma unroll
  for (int row = 0; row < G::kTileRows; ++row) {
    float sum = add(sums[row][0], sums[row][1]);
    sum = add(sum, float_of(shuffle_xor(bits_of(sum), 1)));
    sum = add(sum, float_of(shuffle_xor(bits_of(sum), 2)));
    if (G::quarter() == 0)
      slices.at[G::warp()][row][G::line()] = sum;
  }
}

} // namespace moe
