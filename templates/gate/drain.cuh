// Multiplying the slices that arrive in a ring, and adding them up.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "core/rounding.cuh"
#include "gate/band.cuh"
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

template <class G> class Drain {
public:
  // `bias` may be null.
  MOE_FN Drain(const Ring<G> &ring, u32 warpgroup, const f32 *bias)
      : ring_(ring), warpgroup_(warpgroup), turns_(ring, warpgroup) {
    if (bias != nullptr && G::split() == 0)
      part_.each([&](int band, int i) {
        part_.bands[band][i] = add(bias[min(G::first_expert() + part_.expert(band, i), u32{G::kExperts - 1})], 0.0F);
      });
  }

  MOE_FN const TileSums<G> &sums() {
    u32 slice = 0;
    if constexpr (G::kOverlaps && G::kBands == 1) {
#pragma unroll 1
      for (; slice + 1 < G::slices(); slice += 2, ring_.advance())
        add_two(slice);
    }
#pragma unroll 1
    for (; slice < G::slices(); ++slice, ring_.advance()) {
      await_phase(ring_.filled, ring_.lap);
      add_bands();
      release(ring_, slice);
    }
    return G::kAddsParts ? whole_ : part_;
  }

private:
  MOE_FN const u8 *weights(int band) const { return ring_.weights + 128 * 64 * (warpgroup_ * G::kBands + band); }
  MOE_FN void start(int band, BandSums<G> &scratch) { start_band<G>(scratch, weights(band), ring_.hidden(), turns_); }

  // A lone band overlaps with itself, in the next slice.
  MOE_FN void add_two(u32 slice) {
    const Ring<G> earlier = ring_;
    await_phase(ring_.filled, ring_.lap);
    start(0, scratch_[0]);
    ring_.advance();
    await_phase(ring_.filled, ring_.lap);
    start(0, scratch_[1]);
    finish_band<G, 1>(part_.bands[0], scratch_[0]);
    release(earlier, slice);
    finish_band<G, 0>(part_.bands[0], scratch_[1]);
    release(ring_, slice + 1);
  }

  MOE_FN void add_bands() {
#pragma unroll
    for (int band = 0; band < G::kBands; ++band) {
      if constexpr (G::kOverlaps) {
        start(band, scratch_[band % 2]);
        if (band > 0)
          finish_band<G, 1>(part_.bands[band - 1], scratch_[(band - 1) % 2]);
      } else if constexpr (G::kByWarpgroups) {
        start(band, scratch_[0]);
        finish_band<G, 0>(part_.bands[band], scratch_[0]);
      } else {
        add_by_warp<G>(part_.bands[band], weights(band), ring_.hidden());
      }
    }
    if constexpr (G::kOverlaps)
      finish_band<G, 0>(part_.bands[G::kBands - 1], scratch_[(G::kBands - 1) % 2]);
  }

  // Hands the stage back, and ends a part with its last slice.
  MOE_FN void release(const Ring<G> &stage, u32 slice) {
    sync_warp();
    if (thread_index() % 32 == 0)
      arrive(stage.emptied());
    if (G::kAddsParts && ((slice + 1) % G::kPartSlices == 0 || slice + 1 == G::kSlices)) {
      part_.each([&](int band, int i) { whole_.bands[band][i] = add(whole_.bands[band][i], part_.bands[band][i]); });
      part_ = {};
    }
  }

  Ring<G> ring_;
  u32 warpgroup_;
  TensorTurns<G> turns_;
  TileSums<G> whole_;
  TileSums<G> part_;
  BandSums<G> scratch_[2] = {};
};

} // namespace moe
