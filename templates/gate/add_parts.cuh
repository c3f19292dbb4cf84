// From the parts that the gate's blocks summed to a few rows of logits.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/rounding.cuh"
#include "gate/logit_tile.cuh"
#include "gate/pairwise.cuh"

namespace moe {

// The parts lie as [rows, Parts, kPitch]. Those of tiles are added in turn, and those of slices pairwise.
template <int Experts, int Parts, bool InTurn, class Logit, int Rows, int Threads> struct PartsLayout {
  using Tile = LogitTile<Logit, Rows, Experts>;
  static constexpr int kExperts = Experts;
  static constexpr int kParts = Parts;
  static constexpr int kPitch = kRoundUp<Experts, 4>;
  static constexpr int kThreads = Threads;

  static MOE_FN float sum(const float (&parts)[Parts]) {
    if constexpr (!InTurn)
      return add_pairwise(parts);
    float total = parts[0];
#pragma unroll
    for (int part = 1; part < Parts; ++part)
      total = add(total, parts[part]);
    return total;
  }
};

// `fetch(row, expert, sums)` gives `Length` neighbouring logits. Once all are in the tile, `release(row, expert)`
// follows. The last threads go first, so that the first are free to route.
template <class P, int Length, class Fetch, class Release>
MOE_FN typename P::Tile gather_tile(u32 index, i64 rows, typename P::Tile::Element *logits, const Fetch &fetch,
                                    const Release &release) {
  using Tile = typename P::Tile;
  using Logits = Vector<typename Tile::Element, Length>;
  constexpr u32 kVectors = P::kPitch / Length;
  constexpr int kTurns = kCeilDiv<Tile::kRows * kVectors, P::kThreads>;
  constexpr int kUnroll = kMin<kTurns, kCeilDiv<8, P::kParts>>;
  alignas(16) __shared__ typename Tile::Element values[Tile::kRows * Tile::kPitch];
  const Tile tile = {ahead_in_shared(values), index * Tile::kRows, Tile::rows_from(index * Tile::kRows, rows), 0};
  const auto index_at = [](int turn) {
    return (turn + 1) * P::kThreads - 32 - (thread_index() & ~31U) + thread_index() % 32;
  };
#pragma unroll kUnroll
  for (int turn = 0; turn < kTurns; ++turn) {
    if (const u32 row = index_at(turn) / kVectors, expert = index_at(turn) % kVectors * Length; row < tile.rows) {
      float sums[Length];
      fetch(tile.first_row + row, expert, sums);
      Logits rounded;
#pragma unroll
      for (int j = 0; j < Length; ++j)
        narrow(rounded.at[j], sums[j]);
      *reinterpret_cast<Logits *>(tile.values + row * Tile::kPitch + expert) = rounded;
    }
  }
  sync_block();
#pragma unroll 1
  for (int turn = 0; turn < kTurns; ++turn) {
    if (const u32 row = index_at(turn) / kVectors, expert = index_at(turn) % kVectors * Length; row < tile.rows) {
      release(tile.first_row + row, expert);
#pragma unroll
      for (u32 j = expert; j < expert + Length; ++j)
        if (logits != nullptr && (P::kExperts == P::kPitch || j < P::kExperts))
          logits[u64{tile.first_row + row} * P::kExperts + j] = tile.values[row * Tile::kPitch + j];
    }
  }
  return tile;
}

// It also writes the sums to `logits`, unless that is null.
// Called by: every thread of a block, once.
// Shared memory: the tile, which it returns.
// Barriers: one of the block.
template <class P> MOE_FN typename P::Tile add_parts(i64 rows, const f32 *all, typename P::Tile::Element *logits) {
  constexpr int kLength = P::Tile::kRows * P::kPitch >= 4 * P::kThreads ? 4 : 2;
  const auto fetch = [&](u32 row, u32 expert, float (&sums)[kLength]) {
    const f32 *first = all + u64{row} * (P::kParts * P::kPitch) + expert;
    float parts[kLength][P::kParts];
#pragma unroll
    for (int part = 0; part < P::kParts; ++part) {
      const auto loaded = *reinterpret_cast<const Vector<f32, kLength> *>(first + part * P::kPitch);
#pragma unroll
      for (int j = 0; j < kLength; ++j)
        parts[j][part] = loaded.at[j];
    }
#pragma unroll
    for (int j = 0; j < kLength; ++j)
      sums[j] = P::sum(parts[j]);
  };
  return gather_tile<P, kLength>(block_index(), rows, logits, fetch, [](u32 /*row*/, u32 /*expert*/) {});
}

} // namespace moe
