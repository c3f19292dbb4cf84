// The gate's product for 16-bit weights.
#pragma once

#include "core/half.cuh"
#include "core/intrinsics/matrix.cuh"
#include "gate/slices.cuh"

namespace moe {

MOE_FN void multiply_add(bf16 /*type*/, float (&sums)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  multiply_bf16(sums, a, b);
}
MOE_FN void multiply_add(f16 /*type*/, float (&sums)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  multiply_f16(sums, a, b);
}

// One instruction multiplies 16 experts by 8 rows over 16 columns, k. The lane of line l and quarter q holds:
//                       k = 2q, 2q + 1   k = 2q + 8, 2q + 9      row 2q    row 2q + 1
//   expert l            a[0]             a[2]                    sums[0]   sums[1]
//   expert l + 8        a[1]             a[3]                    sums[2]   sums[3]
//   row l               b[0]             b[1]
// Any column can play any k, if both operands agree, so chunks go in as they were loaded. Lane 6 has l = 1 and q = 2.
// Its first chunk is columns 16 to 23 of the step, of which 16 to 19 play k = 4, 5, 12 and 13 in one instruction, and
// 20 to 23 in another. It ends with the sums of experts 1 and 9 for rows 4 and 5.
template <class G, class T>
MOE_FN void project_slice(SliceSums<G> &slices, const GateWeights<G, T> &weights,
                          const LineSource<G, G::kTileRows / 8, 8, T> &hidden) {
  constexpr int kRowTiles = G::kTileRows / 8;
  constexpr int kExpertTiles = kCeilDiv<G::kTileExperts, 16>;
  constexpr bool kUpper = G::kTileExperts > 8;
  float sums[kRowTiles][kExpertTiles][2][4] = {}; // two chains, to halve the wait for each other
#pragma unroll 1
  for (int step = 0; step < G::kSteps; ++step) {
    const auto x = hidden.load(step);
    const auto w = step == 0 ? weights.first : weights.source.load(step);
#pragma unroll
    for (int i = 0; i < 8 * kExpertTiles; ++i) {
      const int tile = i % kExpertTiles;
      const int chunk = i / kExpertTiles / 2;
      const int word = i / kExpertTiles % 2 * 2;
      const u32(&lower)[4] = w.at[2 * tile][chunk].parts[0].at;
      const u32(&upper)[4] = w.at[kUpper ? 2 * tile + 1 : 0][chunk].parts[0].at;
      const u32 a[4] = {lower[word], kUpper ? upper[word] : 0, lower[word + 1], kUpper ? upper[word + 1] : 0};
#pragma unroll
      for (int rows = 0; rows < kRowTiles; ++rows) {
        const u32 b[2] = {x.at[rows][chunk].parts[0].at[word], x.at[rows][chunk].parts[0].at[word + 1]};
        multiply_add(T{}, sums[rows][tile][word / 2], a, b);
      }
    }
  }
#pragma unroll
  for (int rows = 0; rows < kRowTiles; ++rows) {
#pragma unroll
    for (int i = 0; i < G::kTileExperts / 4; ++i)
      slices.at[G::warp()][8 * rows + 2 * G::quarter() + i % 2][i / 2 * 8 + G::line()] =
          add(sums[rows][i / 4][0][i % 4], sums[rows][i / 4][1][i % 4]);
  }
}

} // namespace moe
