// Loading one slice of a tile's matrices into shared memory.
#pragma once

#include "core/intrinsics/copy.cuh"
#include "gate/tile_layout.cuh"

namespace moe {

// A loading thread's share of one matrix: the same chunk of every 16th line. What lies outside the matrix is 0.
// With a `TermCount` of 1, elements stay as they are.
template <class G, int Lines, int TermCount, class T> struct Feed {
  static constexpr int kEach = Lines / 16;
  static constexpr int kLength = TermCount == 1 ? 16 / sizeof(T) : 8; // of a chunk
  const T *matrix;
  i64 stride;
  u32 line; // of the matrix
  u32 end;

  MOE_FN bool is_aligned() const { return (reinterpret_cast<u64>(matrix) | stride * sizeof(T)) % 16 == 0; }
  MOE_FN bool only_copies() const { return TermCount == 1 && is_aligned(); }

  MOE_FN void load(u8 *stage, u32 slice) const {
#pragma unroll
    for (int plane = 0; plane < 8 / kLength; ++plane)
      load_plane(stage + plane * 128 * Lines + G::offset(thread_index() % 128 / 8, thread_index() % 8),
                 (G::split() * G::kPartSlices + slice) * 64 + (8 * plane + thread_index() % 8) * kLength);
  }

private:
  MOE_FN bool exists(int i, u32 column) const {
    return line + 16 * i < end && (G::kHidden % 64 == 0 || column < G::kHidden);
  }

  static MOE_FN void store(u8 *target, const Chunk<T, kLength> &chunk) {
    if constexpr (TermCount == 1) {
      *reinterpret_cast<Chunk<T, kLength> *>(target) = chunk;
    } else {
      const Terms<TermCount> terms = split<TermCount>(chunk);
#pragma unroll
      for (int term = 0; term < TermCount; ++term)
        *reinterpret_cast<Vector<u32, 4> *>(target + 128 * term * Lines) = terms.at[term];
    }
  }

  MOE_FN void load_plane(u8 *target, u32 column) const {
    const T *source = matrix + (line * stride + column);
    if (!is_aligned()) {
#pragma unroll 1
      for (int i = 0; i < kEach; ++i, source += 16 * stride) {
        Chunk<T, kLength> chunk = {};
        if (exists(i, column))
          chunk.load_elements(source);
        store(target + 128 * 16 * i, chunk);
      }
    } else if constexpr (TermCount == 1) {
#pragma unroll
      for (int i = 0; i < kEach; ++i, source += 16 * stride)
        start_copy(target + 128 * 16 * i, source, exists(i, column));
    } else {
      load_and_split(target, source, column);
    }
  }

  MOE_FN void load_and_split(u8 *target, const T *source, u32 column) const {
    constexpr int kBatch = kMin<kEach, 8>;
#pragma unroll 1
    for (int first = 0; first < kEach; first += kBatch) {
      Chunk<T, 8> chunks[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i, source += 16 * stride)
        if (exists(first + i, column))
          chunks[i].load_vector(source);
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        store(target + 128 * 16 * (first + i), chunks[i]);
    }
  }
};

// A lane's sums are for lines l and l + 8 of 16. Those are given neighbouring experts, which it can store together.
template <class G, class T>
MOE_FN Feed<G, G::kTileExperts, G::kHasRawWeights ? 1 : G::kWeightTerms, T> weights_feed(const T *weights) {
  const u32 line = thread_index() % 128 / 8;
  return {weights, G::kHidden, G::first_expert() + (G::kHasRawWeights ? line : line % 8 * 2 + line / 8), G::kExperts};
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G, class T>
MOE_FN Feed<G, G::kTileRows, G::kHiddenTerms, T> hidden_feed(i64 rows, const T *hidden, i64 stride = G::kHidden) {
  return {hidden, stride, G::first_row() + thread_index() % 128 / 8, static_cast<u32>(rows)};
}

} // namespace moe
