// Writing a block's part of the logits.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/intrinsics/order.cuh"
#include "core/rounding.cuh"
#include "gate/pairwise.cuh"
#include "gate/slices.cuh"

namespace moe {

// Where this thread's sums go in [rows, parts, Pitch]. Past the experts, they are 0.
template <class G, class T, int Pitch> struct PartPlaces {
  static constexpr u32 kRowsATurn = 32 * G::kWarps / G::kTileExperts;
  static constexpr u32 kApart = kRowsATurn * G::kParts * Pitch;
  T *first;
  u32 count;
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G, int Pitch, class T> MOE_FN PartPlaces<G, T, Pitch> locate_part(i64 rows, T *parts) {
  constexpr u32 kRowsATurn = PartPlaces<G, T, Pitch>::kRowsATurn;
  const u32 row = G::first_row() + thread_index() / G::kTileExperts;
  const u32 end = min(static_cast<u32>(rows), G::first_row() + G::kTileRows);
  return {address_ahead(parts + (row * G::kParts + G::part()) * Pitch + G::own_expert()),
          ahead(row < end && G::own_expert() < Pitch ? (end - row + kRowsATurn - 1) / kRowsATurn : 0)};
}

// What this thread adds to the first slice of all.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class G> MOE_FN float load_gate_bias(const f32 *bias) {
  return G::part() == 0 && G::own_expert() < G::kExperts ? bias[G::own_expert()] : 0.0F;
}

// Adds this block's slices, and calls `write(place, sum)`.
template <class G, class Places, class Write, class... Bias>
MOE_FN void sum_part(const SliceSums<G> &slices, const Places &places, const Write &write, Bias... bias) {
#pragma unroll
  for (u32 i = 0; i * places.kRowsATurn < G::kTileRows && i < places.count; ++i) {
    float terms[G::kWarps];
#pragma unroll
    for (int warp = 0; warp < G::kWarps; ++warp)
      terms[warp] = slices.read[warp * slices.kSlice + i * places.kRowsATurn * slices.kPitch];
    ((terms[0] = add(terms[0], bias)), ...);
    // Slices past the end add +0 under some schedules, so none may give -0.
    write(places.first + i * places.kApart, add(add_pairwise(terms), 0.0F));
  }
}

// If there is one part, it is the logits themselves.
// Called by: every thread of a block. Shared memory: reads `slices`. Barriers: none.
template <class G, class T, int Pitch, class... Bias>
MOE_FN void store_part(const SliceSums<G> &slices, const PartPlaces<G, T, Pitch> &places, Bias... bias) {
  sum_part(slices, places, [&](T *place, float sum) { narrow(*place, sum); }, bias...);
}

} // namespace moe
