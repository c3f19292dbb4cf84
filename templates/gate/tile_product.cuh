// A block's product for many rows.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "gate/band.cuh"
#include "gate/logit_tile.cuh"
#include "gate/ring.cuh"

namespace moe {

template <class G> struct TileSums {
  BandSums<G> bands[G::kBands] = {};

  static MOE_FN u32 first_expert(int band) { return 64 * (thread_index() / 128 * G::kBands + band); }
  static MOE_FN u32 expert(int band, int i) {
    return first_expert(band) + thread_index() % 128 / 32 * 16 + thread_index() % 32 / 4 + i / 2 % 2 * 8;
  }
  static MOE_FN u32 row(int i) { return i / 4 * 8 + thread_index() % 4 * 2 + i % 2; }

  // Calls `visit(band, i)` for each sum.
  template <class Visit> static MOE_FN void each(const Visit &visit) {
#pragma unroll
    for (int i = 0; i < G::kBands * G::kTileRows / 2; ++i)
      visit(i / (G::kTileRows / 2), i % (G::kTileRows / 2));
  }
};

// `bias` may be null.
template <class G> MOE_FN TileSums<G> drain_ring(const Ring<G> &ring, const f32 *bias) {
  TileSums<G> whole;
  TileSums<G> part;
  BandSums<G> scratch = {};
  if (bias != nullptr && G::split() == 0)
    part.each([&](int band, int i) {
      part.bands[band][i] = add(bias[min(G::first_expert() + part.expert(band, i), u32{G::kExperts - 1})], 0.0F);
    });
#pragma unroll 1
  for (u32 slice = 0; slice < G::slices(); ++slice) {
    ring.await_filled(slice);
    if constexpr (G::kByWarpgroups)
      admit_shared_writes();
#pragma unroll
    for (int band = 0; band < G::kBands; ++band) {
      const u8 *weights = ring.weights(slice) + 128 * part.first_expert(band);
      if constexpr (G::kByWarpgroups)
        add_by_warpgroup<G>(part.bands[band], scratch, weights, ring.hidden(slice));
      else
        add_by_warp<G>(part.bands[band], weights, ring.hidden(slice));
    }
    sync_warp();
    if (thread_index() % 32 == 0)
      arrive(ring.emptied + slice % G::kStages);
    if (G::kAddsParts && ((slice + 1) % G::kPartSlices == 0 || slice + 1 == G::kSlices)) {
      part.each([&](int band, int i) { whole.bands[band][i] = add(whole.bands[band][i], part.bands[band][i]); });
      part = {};
    }
  }
  return G::kAddsParts ? whole : part;
}

// The sums, rounded to T.
// Called by: every thread of a block, once.
// Shared memory: the ring, whose place the tile then takes.
// Barriers: the ring's, and one of the block at its end.
template <class G, class T, bool Preloaded, class W, class Hidden>
MOE_FN LogitTile<T, G::kTileRows, G::kTileExperts> project_tile(i64 rows, const Ring<G> &ring, const W *weights,
                                                                const Hidden &hidden, const f32 *bias = nullptr) {
  using Tile = LogitTile<T, G::kTileRows, G::kTileExperts>;
  // A block of 384 threads starts with 168 registers for each.
  constexpr bool kLends = G::kByWarpgroups && ((G::kAddsParts ? 2 : 1) * G::kBands + 1) * G::kTileRows / 2 > 128;
  auto *values = reinterpret_cast<T *>(ring.memory);
  if (G::is_loader()) {
    if constexpr (kLends)
      lower_registers<40>();
    fill_ring<Preloaded>(ring, weights, hidden);
    finish_copies();
    if constexpr (kLends)
      raise_registers<168>();
  } else {
    if constexpr (kLends)
      raise_registers<232>();
    const TileSums<G> sums = drain_ring(ring, bias);
    sync_warp();
    ring.await_emptied(G::slices() - 1); // by the other warps too
    sums.each([&](int band, int i) {
      narrow(values[sums.row(i) * Tile::kPitch + sums.expert(band, i)], sums.bands[band][i]);
    });
    if constexpr (kLends)
      lower_registers<168>();
  }
  sync_block();
  return {values, G::first_row(), Tile::rows_from(G::first_row(), rows), G::first_expert()};
}

// As add_parts.cuh reads them.
// Called by: every thread of a block. Shared memory: reads the tile. Barriers: none.
template <class G, class Tile> MOE_FN void store_tile_part(const Tile &tile, f32 *parts) {
  constexpr int kPitch = kRoundUp<G::kExperts, 4>;
  copy_tile<G::kThreads, kPitch, G::kSplits * kPitch>(tile, parts + G::split() * kPitch);
}

} // namespace moe
