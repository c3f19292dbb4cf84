// From the parts that the gate's blocks summed to a few rows of logits.
#pragma once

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

// `fetch(row, expert, parts)` gives every part of `Length` neighbouring logits, and `finish(sum)` a logit.
template <class P, int Length, class Fetch, class Finish>
MOE_FN typename P::Tile gather_tile(u32 index, i64 rows, const Fetch &fetch, const Finish &finish) {
  using Tile = typename P::Tile;
  using Logits = Vector<typename Tile::Element, Length>;
  constexpr u32 kVectors = P::kPitch / Length;
  alignas(16) __shared__ typename Tile::Element values[Tile::kRows * Tile::kPitch];
  const Tile tile = {values, index * Tile::kRows, Tile::rows_from(index * Tile::kRows, rows), 0};
  constexpr int kTurns = kCeilDiv<Tile::kRows * kVectors, P::kThreads>;
  constexpr int kUnroll = kMin<kTurns, kCeilDiv<8, P::kParts>>;
#pragma unroll kUnroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const u32 i = turn * P::kThreads + thread_index();
    const u32 row = i / kVectors;
    const u32 expert = i % kVectors * Length;
    float parts[Length][P::kParts] = {};
    if (row < tile.rows)
      fetch(tile.first_row + row, expert, parts);
    Logits logits;
#pragma unroll
    for (int j = 0; j < Length; ++j)
      narrow(logits.at[j], finish(P::sum(parts[j])));
    if (row < Tile::kRows)
      *reinterpret_cast<Logits *>(values + row * Tile::kPitch + expert) = logits;
  }
  sync_block();
  return tile;
}

// Called by: every thread of a block, once.
// Shared memory: the tile, which it returns.
// Barriers: one of the block, at its end.
template <class P> MOE_FN typename P::Tile add_parts(i64 rows, const f32 *all) {
  constexpr int kLength = P::Tile::kRows * P::kPitch >= 4 * P::kThreads ? 4 : 2;
  const auto fetch = [&](u32 row, u32 expert, float (&parts)[kLength][P::kParts]) {
    const f32 *first = all + u64{row} * (P::kParts * P::kPitch) + expert;
#pragma unroll
    for (int part = 0; part < P::kParts; ++part) {
      const auto loaded = *reinterpret_cast<const Vector<f32, kLength> *>(first + part * P::kPitch);
#pragma unroll
      for (int j = 0; j < kLength; ++j)
        parts[j][part] = loaded.at[j];
    }
  };
  return gather_tile<P, kLength>(block_index(), rows, fetch, [](float sum) { return sum; });
}

} // namespace moe
