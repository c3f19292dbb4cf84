// Writing a block's part of the logits.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/rounding.cuh"
#include "gate/pairwise.cuh"
#include "gate/slices.cuh"

namespace moe {

// Where this thread's sums go in [rows, parts, experts].
template <class G> struct PartPlaces {
  static constexpr int kCount = kCeilDiv<G::kTileRows * G::kTileExperts, 32 * G::kWarps>;
  static constexpr u32 kNowhere = ~0U;
  u32 at[kCount];

  static MOE_FN u32 tile_row(int i) { return (i * 32 * G::kWarps + thread_index()) / G::kTileExperts; }
  static MOE_FN u32 tile_expert() { return thread_index() % G::kTileExperts; }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G> MOE_FN PartPlaces<G> locate_part(i64 rows) {
  PartPlaces<G> places;
#pragma unroll
  for (int i = 0; i < places.kCount; ++i) {
    const u32 row = G::first_row() + places.tile_row(i);
    const u32 expert = G::first_expert() + places.tile_expert();
    const bool exists = places.tile_row(i) < G::kTileRows && row < static_cast<u32>(rows) && expert < G::kExperts;
    places.at[i] = ahead(exists ? (row * G::kParts + G::part()) * G::kExperts + expert : places.kNowhere);
  }
  return places;
}

// Adds this block's slices. If there is one part, it is the logits themselves.
// Called by: every thread of a block. Shared memory: reads `slices`. Barriers: none.
template <class G, class T> MOE_FN void store_part(const SliceSums<G> *slices, const PartPlaces<G> &places, T *output) {
#pragma unroll
  for (int i = 0; i < places.kCount; ++i) {
    if (places.at[i] == places.kNowhere)
      continue;
    float terms[G::kWarps];
#pragma unroll
    for (int warp = 0; warp < G::kWarps; ++warp)
      terms[warp] = slices->at[warp][places.tile_row(i)][places.tile_expert()];
    // Slices past the end add +0 under some schedules, so none may give -0.
    narrow(output[places.at[i]], add(add_pairwise(terms), 0.0F));
  }
}

} // namespace moe
