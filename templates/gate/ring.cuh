// Loading a tile's slices into a ring of stages.
#pragma once

#include "core/intrinsics/arrivals.cuh"
#include "core/intrinsics/dynamic_shared.cuh"
#include "gate/tile_layout.cuh"

namespace moe {

// Slice s has stage s % kStages, in phase s / kStages of that stage's two barriers.
template <class G> struct Ring {
  u8 *memory;
  u64 *filled;
  u64 *emptied;

  MOE_FN u8 *weights(u32 slice) const { return memory + slice % G::kStages * G::kStageBytes; }
  MOE_FN u8 *hidden(u32 slice) const { return weights(slice) + G::kWeightTerms * G::kWeightBytes; }
  MOE_FN void await_filled(u32 slice) const { await_phase(filled + slice % G::kStages, slice / G::kStages); }
  MOE_FN void await_emptied(u32 slice) const { await_phase(emptied + slice % G::kStages, slice / G::kStages); }
};

// Called by: every thread of a block, once.
// Shared memory: two barriers for each stage, and the launch's, of which up to 1024 bytes go to aligning the stages.
// Barriers: one of the block.
template <class G> MOE_FN Ring<G> open_ring() {
  __shared__ u64 barriers[2][G::kStages];
  if (thread_index() < G::kStages) {
    expect_arrivals(barriers[0] + thread_index(), 128);
    expect_arrivals(barriers[1] + thread_index(), G::kMultipliers / 32);
  }
  sync_block();
  u8 *memory = dynamic_shared<u8>();
  return {memory + (0 - shared_address(memory)) % 1024, barriers[0], barriers[1]};
}

// A loading thread's share of one matrix: the same chunk of every 16th line. What lies outside the matrix is 0.
template <class G, int Lines, int TermCount, class T> struct Feed {
  static constexpr int kEach = Lines / 16;
  const T *matrix;
  i64 stride;
  u32 line;
  u32 end;

  MOE_FN Feed(const T *start, i64 row_stride, u32 first, u32 lines)
      : matrix(start), stride(row_stride), line(first + thread_index() % 128 / 8), end(lines) {}

  MOE_FN bool is_aligned() const { return (reinterpret_cast<u64>(matrix) | stride * sizeof(T)) % 16 == 0; }
  MOE_FN bool only_copies() const { return TermCount == 1 && is_aligned(); }

  MOE_FN void load(u8 *stage, u32 slice) const {
    const u32 column = (G::split() * G::kPartSlices + slice) * 64 + thread_index() % 8 * 8;
    const T *source = matrix + (line * stride + column);
    u8 *target = stage + G::offset(thread_index() % 128 / 8, thread_index() % 8);
    const auto exists = [&](int i) { return line + 16 * i < end && (G::kHidden % 64 == 0 || column < G::kHidden); };
    const auto store = [&](int i, const Chunk<T, 8> &chunk) {
      const Terms<TermCount> terms = split<TermCount>(chunk);
#pragma unroll
      for (int term = 0; term < TermCount; ++term)
        *reinterpret_cast<Vector<u32, 4> *>(target + 128 * (term * Lines + 16 * i)) = terms.at[term];
    };
    if (!is_aligned()) {
#pragma unroll 1
      for (int i = 0; i < kEach; ++i, source += 16 * stride) {
        Chunk<T, 8> chunk = {};
        if (exists(i))
          chunk.load_elements(source);
        store(i, chunk);
      }
    } else if constexpr (TermCount == 1) {
#pragma unroll
      for (int i = 0; i < kEach; ++i, source += 16 * stride)
        start_copy(target + 128 * 16 * i, source, exists(i));
    } else {
      constexpr int kBatch = kMin<kEach, 8>;
#pragma unroll 1
      for (int first = 0; first < kEach; first += kBatch) {
        Chunk<T, 8> chunks[kBatch] = {};
#pragma unroll
        for (int i = 0; i < kBatch; ++i, source += 16 * stride)
          if (exists(first + i))
            chunks[i].load_vector(source);
#pragma unroll
        for (int i = 0; i < kBatch; ++i)
          store(first + i, chunks[i]);
      }
    }
  }
};

template <class G, class T> MOE_FN Feed<G, G::kTileExperts, G::kWeightTerms, T> weights_feed(const T *weights) {
  return {weights, G::kHidden, G::first_expert(), G::kExperts};
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G, class T>
MOE_FN Feed<G, G::kTileRows, G::kHiddenTerms, T> hidden_feed(i64 rows, const T *hidden, i64 stride = G::kHidden) {
  return {hidden, stride, G::first_row(), static_cast<u32>(rows)};
}

// The weights of each stage's first slice.
// Called by: every thread of a block. Shared memory: writes the ring. Barriers: none.
template <class G, class T> MOE_FN void preload_weights(const Ring<G> &ring, const T *weights) {
#pragma unroll 1
  for (u32 slice = 0; G::is_loader() && slice < min(G::slices(), u32{G::kStages}); ++slice)
    weights_feed<G>(weights).load(ring.weights(slice), slice);
}

template <bool Preloaded, class G, class T, class Hidden>
MOE_FN void fill_ring(const Ring<G> &ring, const T *matrix, const Hidden &hidden) {
  const auto weights = weights_feed<G>(matrix);
#pragma unroll 1
  for (u32 slice = 0; slice < G::slices(); ++slice) {
    if (slice >= G::kStages)
      ring.await_emptied(slice - G::kStages);
    hidden.load(ring.hidden(slice), slice);
    if (!Preloaded || slice >= G::kStages)
      weights.load(ring.weights(slice), slice);
    u64 *filled = ring.filled + slice % G::kStages;
    if (weights.only_copies() && hidden.only_copies()) {
      arrive_after_copies(filled);
    } else {
      finish_copies();
      arrive(filled);
    }
  }
}

} // namespace moe
