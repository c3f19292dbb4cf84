// Loading the gate's two matrices.
#pragma once

#include "core/chunk.cuh"
#include "core/intrinsics/ahead.cuh"
#include "gate/layout.cuh"

namespace moe {

// This lane's share of one step of `Count` lines. What lies outside the matrix is 0.
template <class T, int Count> struct Lines {
  Chunk<T, 8> at[Count][4];
};

// Where this lane's lines are: `count` of them, 8 rows from one to the next.
template <class G, int Count, class T> struct LineSource {
  const T *matrix;
  i64 offsets[Count];
  u32 count;
  u32 column;
  u32 misalignment;

  MOE_FN LineSource(const T *start, i64 stride, u32 first, u32 end) : matrix(start), column(ahead(G::first_column())) {
    count = ahead(first < end && column < G::kHidden ? (end - first + 7) / 8 : 0);
    misalignment = ahead(static_cast<u32>(reinterpret_cast<u64>(start) | stride * sizeof(T)) % 16);
#pragma unroll
    for (int line = 0; line < Count; ++line)
      offsets[line] = ahead((first + line * 8) * stride + column);
  }

  MOE_FN Lines<T, Count> load(int step) const {
    constexpr bool kWholeSlices = G::kHidden % (G::kSteps * G::kStep) == 0;
    const auto along = [&](int i) { return step * G::kStep + i % 4 * 32; };
    const auto exists = [&](u32 i) { return i / 4 < count && (kWholeSlices || column + along(i) < G::kHidden); };
    Lines<T, Count> lines = {};
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i)
      if (misalignment == 0 && exists(i))
        lines.at[i / 4][i % 4].load_vector(matrix + offsets[i / 4] + along(i));
    // Not an `else`, as in route/load.cuh. One chunk at a time, or this would set the kernel's count of registers.
    if (ahead(misalignment) != 0) {
#pragma unroll
      for (int i = 0; i < 4 * Count; ++i) {
        if (exists(i)) {
          seldom();
          lines.at[i / 4][i % 4].load_elements(matrix + offsets[i / 4] + along(i));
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
