// A warp's 32 rows of logits in shared memory, where each thread can read its own.
#pragma once

#include "core/intrinsics/copy.cuh"
#include "core/intrinsics/warp.cuh"
#include "core/layout.cuh"

namespace moe {

// The warp copies its rows together, so that neighbouring lanes load neighbouring memory. Rows past the last are 0.
// Called by: all 32 lanes of a warp, once.
// Shared memory: each row of the block, and up to 16 bytes more.
// Barriers: one of the warp.
template <class L, class T> MOE_FN const T *stage_row(Row row, const T *logits, i64 row_stride) {
  constexpr int kLength = 16 / sizeof(T);
  constexpr int kVectors = L::kExperts / kLength;
  static_assert(L::kLanes == 1 && kVectors * kLength == L::kExperts);
  __shared__ Vector<T, kLength> rows[L::kRowsPerBlock][kVectors | 1]; // an odd pitch spreads rows over the banks
  const u32 lane = thread_index() % 32;
  auto *staged = rows + (thread_index() - lane);
  const u32 first = shuffle(row.index, 0, 32);
  const u32 count = count_bits(ballot(row.exists));
  const auto source = [&](u32 of_row) { return logits + (first + of_row) * row_stride; };
  if ((reinterpret_cast<u64>(logits) | row_stride * sizeof(T)) % 16 == 0) {
    constexpr int kTeam = kEvenShare<kVectors, 8>; // lanes for a row
#pragma unroll
    for (u32 turn = 0; turn < kTeam; ++turn) {
      const u32 of_row = turn * (32 / kTeam) + lane / kTeam;
#pragma unroll
      for (u32 i = 0; i < kVectors; i += kTeam)
        start_copy(&staged[of_row][i + lane % kTeam], source(of_row) + (i + lane % kTeam) * kLength, of_row < count);
    }
    finish_copies();
  } else {
#pragma unroll 8
    for (u32 i = lane; i < 32 * L::kExperts; i += 32)
      staged[i / L::kExperts][i % L::kExperts / kLength].at[i % kLength] =
          i / L::kExperts < count ? source(i / L::kExperts)[i % L::kExperts] : T{};
  }
  sync_warp();
  return reinterpret_cast<const T *>(staged[lane]);
}

} // namespace moe
