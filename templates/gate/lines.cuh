// Loading the gate's two matrices.
#pragma once

#include "core/chunk.cuh"
#include "core/intrinsics/ahead.cuh"
#include "core/intrinsics/order.cuh"
#include "gate/layout.cuh"

namespace moe {

// This lane's share of one step of `Count` lines.
template <class T, int Count> struct Lines {
  Chunk<T, 8> at[Count][4];

  MOE_FN void unset() {
    constexpr int kParts = sizeof(T) / 2;
#pragma unroll
    for (int i = 0; i < 16 * Count * kParts; ++i)
      leave_unset(at[i / (16 * kParts)][i / (4 * kParts) % 4].parts[i / 4 % kParts].at[i % 4]);
  }
};

// Where this lane's lines are: `count` of them, 8 rows from one to the next.
template <class G, int Count, class T> struct LineSource {
  const T *starts[Count];
  u32 column = G::first_column();
  u32 count;
  u32 aligned_count; // or 0

  MOE_FN LineSource(const T *matrix, i64 stride, u32 first, u32 end) {
    count = ahead(first < end && column < G::kHidden ? (end - first + 7) / 8 : 0);
    aligned_count = ahead((reinterpret_cast<u64>(matrix) | stride * sizeof(T)) % 16 == 0 ? count : 0);
#pragma unroll
    for (int line = 0; line < Count; ++line)
      starts[line] = address_ahead(matrix + ((first + line * 8) * stride + column));
  }

  // What lies outside the matrix is 0, unless it `IsIdle` and so reaches no sum that is kept.
  template <bool IsIdle = false> MOE_FN Lines<T, Count> load(int step) const {
    const auto along = [&](int i) { return step * G::kStep + i % 4 * 32; };
    const auto is_inside = [&](int i) { return G::kHasWholeSlices || column + along(i) < G::kHidden; };
    Lines<T, Count> lines = {};
    if constexpr (IsIdle)
      lines.unset();
#pragma unroll
    for (u32 line = 0; line < Count; ++line) {
      if (line >= aligned_count)
        continue;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        if (is_inside(i))
          lines.at[line][i].load_vector(starts[line] + along(i));
    }
    // Not an `else`, as in route/load.cuh. One chunk at a time, or this would set the kernel's count of registers.
    if (aligned_count != count) {
#pragma unroll
      for (u32 i = 0; i < 4 * Count; ++i) {
        if (i / 4 < count && is_inside(i)) {
          seldom();
          lines.at[i / 4][i % 4].load_elements(starts[i / 4] + along(i));
        }
      }
    }
    return lines;
  }
};

// The first step is loaded ahead; for all but the widest models, it is the only one.
template <class G, class T> struct GateWeights {
  LineSource<G, G::kTileExperts / 8, T> source;
  Lines<T, G::kTileExperts / 8> first;
};

// A block past the last row loads nothing.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class G, class T> MOE_FN GateWeights<G, T> load_gate_weights(i64 rows, const T *matrix) {
  const u32 end = G::first_row() < static_cast<u32>(rows) ? G::kExperts : 0;
  const LineSource<G, G::kTileExperts / 8, T> source(matrix, G::kHidden, G::first_expert() + G::line(), end);
  return {source, source.load(0)};
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G, class T>
MOE_FN LineSource<G, G::kRowLines, T> locate_hidden(i64 rows, const T *hidden, i64 stride = G::kHidden) {
  return {hidden, stride, G::first_row() + G::line(), min(static_cast<u32>(rows), G::first_row() + G::kTileRows)};
}

} // namespace moe
