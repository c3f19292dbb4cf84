// Writing a block's part of the logits.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/rounding.cuh"
#include "gate/pairwise.cuh"
#include "gate/slices.cuh"

namespace moe {

// Where this thread's sums go in [rows, parts, Pitch]. Past the experts, they are 0.
template <class G> struct PartPlaces {
  static constexpr int kCount = kCeilDiv<G::kTileRows * G::kTileExperts, 32 * G::kWarps>;
  static constexpr u32 kNowhere = ~0U;
  u32 at[kCount];

  static MOE_FN u32 tile_row(int i) { return (i * 32 * G::kWarps + thread_index()) / G::kTileExperts; }
  static MOE_FN u32 tile_expert() { return thread_index() % G::kTileExperts; }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G, int Pitch> MOE_FN PartPlaces<G> locate_part(i64 rows) {
  PartPlaces<G> places;
#pragma unroll
  for (int i = 0; i < places.kCount; ++i) {
    const u32 row = G::first_row() + places.tile_row(i);
    const u32 expert = G::first_expert() + places.tile_expert();
    const bool exists = places.tile_row(i) < G::kTileRows && row < static_cast<u32>(rows) && expert < Pitch;
    places.at[i] = ahead(exists ? (row * G::kParts + G::part()) * Pitch + expert : places.kNowhere);
  }
  return places;
}

// What this thread adds to the first slice of all.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class G> MOE_FN float load_gate_bias(const f32 *bias) {
  const u32 expert = G::first_expert() + PartPlaces<G>::tile_expert();
  return G::part() == 0 && expert < G::kExperts ? bias[expert] : 0.0F;
}

// Adds this block's slices, and calls `write(place, sum)`.
template <class G, class Write, class... Bias>
MOE_FN void sum_part(const SliceSums<G> *slices, const PartPlaces<G> &places, const Write &write, Bias... bias) {
#pragma unroll
  for (int i = 0; i < places.kCount; ++i) {
    if (places.at[i] == places.kNowhere)
      continue;
    float terms[G::kWarps];
#pragma unroll
    for (int warp = 0; warp < G::kWarps; ++warp)
      terms[warp] = slices->at[warp][places.tile_row(i)][places.tile_expert()];
    ((terms[0] = add(terms[0], bias)), ...);
    // Slices past the end add +0 under some schedules, so none may give -0.
    write(places.at[i], add(add_pairwise(terms), 0.0F));
  }
}

// If there is one part, it is the logits themselves.
// Called by: every thread of a block. Shared memory: reads `slices`. Barriers: none.
template <class G, class T, class... Bias>
MOE_FN void store_part(const SliceSums<G> *slices, const PartPlaces<G> &places, T *output, Bias... bias) {
  sum_part(slices, places, [&](u32 place, float sum) { narrow(output[place], sum); }, bias...);
}

} // namespace moe
