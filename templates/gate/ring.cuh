// Loading a tile's slices into a ring of stages.
#pragma once

#include "core/intrinsics/arrivals.cuh"
#include "core/intrinsics/dynamic_shared.cuh"
#include "gate/tile_layout.cuh"

namespace moe {

// The ring, as seen from one of its stages. Slices take the stages in turn, and each lap is a phase of their barriers.
template <class G> struct Ring {
  u8 *weights;
  u64 *filled;
  u32 stage = 0;
  u32 lap = 0;

  MOE_FN u8 *hidden() const { return weights + G::kWeightPlanes * G::kWeightBytes; }
  MOE_FN u64 *emptied() const { return filled + G::kStages; }

  // Stepping is quicker than working the addresses out from a slice's number.
  MOE_FN void advance() {
    const bool wraps = ++stage == G::kStages;
    weights += (wraps ? 1 - G::kStages : 1) * G::kStageBytes;
    filled += wraps ? 1 - G::kStages : 1;
    stage = wraps ? 0 : stage;
    lap += wraps ? 1 : 0;
  }
};

// Called by: every thread of a block, once.
// Shared memory: two barriers for each stage, and the launch's, of which up to 1024 bytes go to aligning the stages.
// Barriers: one of the block.
template <class G> MOE_FN Ring<G> open_ring() {
  __shared__ u64 barriers[2 * G::kStages];
  if (thread_index() < G::kStages) {
    expect_arrivals(barriers + thread_index(), 128);
    expect_arrivals(barriers + G::kStages + thread_index(), G::kMultipliers / 32);
  }
  sync_block();
  u8 *memory = dynamic_shared<u8>();
  return {memory + (0 - shared_address(memory)) % 1024, barriers};
}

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
  MOE_FN void load_plane(u8 *target, u32 column) const {
    const T *source = matrix + (line * stride + column);
    const auto exists = [&](int i) { return line + 16 * i < end && (G::kHidden % 64 == 0 || column < G::kHidden); };
    const auto store = [&](int i, const Chunk<T, kLength> &chunk) {
      if constexpr (TermCount == 1) {
        *reinterpret_cast<Chunk<T, kLength> *>(target + 128 * 16 * i) = chunk;
      } else {
        const Terms<TermCount> terms = split<TermCount>(chunk);
#pragma unroll
        for (int term = 0; term < TermCount; ++term)
          *reinterpret_cast<Vector<u32, 4> *>(target + 128 * (term * Lines + 16 * i)) = terms.at[term];
      }
    };
    if (!is_aligned()) {
#pragma unroll 1
      for (int i = 0; i < kEach; ++i, source += 16 * stride) {
        Chunk<T, kLength> chunk = {};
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

// The weights of each stage's first slice.
// Called by: every thread of a block. Shared memory: writes the ring. Barriers: none.
template <class G, class T> MOE_FN void preload_weights(const Ring<G> &ring, const T *weights) {
#pragma unroll 1
  for (u32 slice = 0; G::is_loader() && slice < min(G::slices(), u32{G::kStages}); ++slice)
    weights_feed<G>(weights).load(ring.weights + slice * G::kStageBytes, slice);
}

template <bool Preloaded, class G, class T, class Hidden>
MOE_FN void fill_ring(Ring<G> ring, const T *matrix, const Hidden &hidden) {
  const auto weights = weights_feed<G>(matrix);
#pragma unroll 1
  for (u32 slice = 0; slice < G::slices(); ++slice, ring.advance()) {
    if (ring.lap > 0)
      await_phase(ring.emptied(), ring.lap - 1);
    hidden.load(ring.hidden(), slice);
    if (!Preloaded || ring.lap > 0)
      weights.load(ring.weights, slice);
    if (weights.only_copies() && hidden.only_copies()) {
      arrive_after_copies(ring.filled);
    } else {
      finish_copies();
      if constexpr (G::kByWarpgroups)
        admit_shared_writes();
      arrive(ring.filled);
    }
  }
}

} // namespace moe
