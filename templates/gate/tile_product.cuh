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
    return first_expert(band) + thread_index() % 128 / 32 * 16 + thread_index() % 32 / 4 * 2 + i / 2 % 2;
  }
  static MOE_FN u32 row(int i) { return i / 4 * 8 + thread_index() % 4 * 2 + i % 2; }

  // Calls `visit(band, i)` for each sum.
  template <class Visit> static MOE_FN void each(const Visit &visit) {
#pragma unroll
    for (int i = 0; i < G::kBands * G::kTileRows / 2; ++i)
      visit(i / (G::kTileRows / 2), i % (G::kTileRows / 2));
  }

  // Calls `write(row, expert, pair)` for each two neighbouring experts, with their sums rounded to T.
  template <class T, class Write> MOE_FN void each_pair(const Write &write) const {
    each([&](int band, int i) {
      if (i % 4 >= 2)
        return;
      Vector<T, 2> pair;
      narrow(pair.at[0], bands[band][i]);
      narrow(pair.at[1], bands[band][i + 2]);
      write(row(i), expert(band, i), pair);
    });
  }
};

// `bias` may be null.
template <class G> MOE_FN TileSums<G> drain_ring(Ring<G> ring, u32 warpgroup, const f32 *bias) {
  TileSums<G> whole;
  TileSums<G> part;
  if (bias != nullptr && G::split() == 0)
    part.each([&](int band, int i) {
      part.bands[band][i] = add(bias[min(G::first_expert() + part.expert(band, i), u32{G::kExperts - 1})], 0.0F);
    });
  const auto release = [&](const Ring<G> &stage, u32 slice) {
    sync_warp();
    if (thread_index() % 32 == 0)
      arrive(stage.emptied());
    if (G::kAddsParts && ((slice + 1) % G::kPartSlices == 0 || slice + 1 == G::kSlices)) {
      part.each([&](int band, int i) { whole.bands[band][i] = add(whole.bands[band][i], part.bands[band][i]); });
      part = {};
    }
  };
  const auto weights = [&](int band) { return ring.weights + 128 * 64 * (warpgroup * G::kBands + band); };
  BandSums<G> scratch[2] = {};
  const auto start = [&](int band, int which) {
    if constexpr (G::kByWarpgroups)
      start_band<G>(scratch[which], weights(band), ring.hidden(), warpgroup);
  };
  if (G::kTakesTurns && warpgroup == 1)
    pass_turn(warpgroup);
  u32 slice = 0;
  if constexpr (G::kOverlaps && G::kBands == 1) {
#pragma unroll 1
    for (; slice + 1 < G::slices(); slice += 2, ring.advance()) {
      const Ring<G> earlier = ring;
      await_phase(ring.filled, ring.lap);
      start(0, 0);
      ring.advance();
      await_phase(ring.filled, ring.lap);
      start(0, 1);
      finish_band<G, 1>(part.bands[0], scratch[0]);
      release(earlier, slice);
      finish_band<G, 0>(part.bands[0], scratch[1]);
      release(ring, slice + 1);
    }
  }
#pragma unroll 1
  for (; slice < G::slices(); ++slice, ring.advance()) {
    await_phase(ring.filled, ring.lap);
#pragma unroll
    for (int band = 0; band < G::kBands; ++band) {
      if constexpr (G::kOverlaps) {
        start(band, band % 2);
        if (band > 0)
          finish_band<G, 1>(part.bands[band - 1], scratch[(band - 1) % 2]);
      } else if constexpr (G::kByWarpgroups) {
        start(band, 0);
        finish_band<G, 0>(part.bands[band], scratch[0]);
      } else {
        add_by_warp<G>(part.bands[band], weights(band), ring.hidden());
      }
    }
    if constexpr (G::kOverlaps)
      finish_band<G, 0>(part.bands[G::kBands - 1], scratch[(G::kBands - 1) % 2]);
    release(ring, slice);
  }
  if (G::kTakesTurns && warpgroup == 0)
    await_turn(warpgroup);
  return G::kAddsParts ? whole : part;
}

// The threads that multiply call `finish(sums)`.
template <bool Preloaded, class G, class W, class Hidden, class Finish>
MOE_FN void multiply_tile(const Ring<G> &ring, const W *weights, const Hidden &hidden, const f32 *bias,
                          const Finish &finish) {
  // A block of 384 threads starts with 168 registers for each.
  constexpr bool kLends = G::kByWarpgroups && G::kThreads > 256 && G::kHeld > 128;
  // The shuffle shows the compiler that a warp's lanes agree on it.
  const u32 warpgroup = shuffle(thread_index() / 128, 0, 32);
  if (warpgroup == G::kMultipliers / 128) {
    if constexpr (kLends)
      lower_registers<40>();
    fill_ring<Preloaded>(ring, weights, hidden);
    finish_copies();
    if constexpr (kLends)
      raise_registers<168>();
  } else {
    if constexpr (kLends)
      raise_registers<232>();
    finish(drain_ring(ring, warpgroup, bias));
    if constexpr (kLends)
      lower_registers<168>();
  }
}

// The sums, rounded to T.
// Called by: every thread of a block, once.
// Shared memory: the ring, whose place the tile then takes.
// Barriers: the ring's, and one of the block at its end.
template <class G, class T, bool Preloaded, class W, class Hidden>
MOE_FN LogitTile<T, G::kTileRows, G::kTileExperts> project_tile(i64 rows, const Ring<G> &ring, const W *weights,
                                                                const Hidden &hidden, const f32 *bias = nullptr) {
  using Tile = LogitTile<T, G::kTileRows, G::kTileExperts>;
  auto *values = reinterpret_cast<T *>(ring.weights);
  multiply_tile<Preloaded>(ring, weights, hidden, bias, [&](const TileSums<G> &sums) {
    sync_warp();
    const u32 last = G::slices() - 1;
    await_phase(ring.emptied() + last % G::kStages, last / G::kStages); // by the other warps too
    sums.template each_pair<T>([&](u32 row, u32 expert, Vector<T, 2> pair) {
      *reinterpret_cast<Vector<T, 2> *>(values + row * Tile::kPitch + expert) = pair;
    });
  });
  sync_block();
  return {values, G::first_row(), Tile::rows_from(G::first_row(), rows), G::first_expert()};
}

// It writes them as add_parts.cuh reads them.
// Called by: every thread of a block, once.
// Shared memory: the ring.
// Barriers: the ring's.
template <class G, bool Preloaded, class W, class Hidden>
MOE_FN void project_part(i64 rows, const Ring<G> &ring, const W *weights, const Hidden &hidden, f32 *parts,
                         const f32 *bias = nullptr) {
  constexpr u32 kPitch = kRoundUp<G::kExperts, 4>;
  f32 *first = parts + (u64{G::first_row()} * G::kSplits + G::split()) * kPitch + G::first_expert();
  const u32 count = static_cast<u32>(rows) - G::first_row();
  multiply_tile<Preloaded>(ring, weights, hidden, bias, [&](const TileSums<G> &sums) {
    sums.template each_pair<f32>([&](u32 row, u32 expert, Vector<f32, 2> pair) {
      if (row < count && (kPitch % G::kTileExperts == 0 || G::first_expert() + expert < kPitch))
        *reinterpret_cast<Vector<f32, 2> *>(first + u64{row} * (G::kSplits * kPitch) + expert) = pair;
    });
  });
}

} // namespace moe
