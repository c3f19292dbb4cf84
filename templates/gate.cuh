// The gate's projection. The hidden size is cut into at most 64 slices, whatever the schedule, and a warp takes one
// slice for a tile of experts and rows.
#pragma once

#include "gate_parts.cuh"

namespace moe {

template <int Experts, int Hidden, int TileExperts, int TileRows, int Warps> struct GateLayout {
  static constexpr int kExperts = Experts;
  static constexpr int kHidden = Hidden;
  static constexpr int kTileExperts = TileExperts;
  static constexpr int kTileRows = TileRows;
  static constexpr int kWarps = Warps;
  static constexpr int kStep = 128; // columns that a warp holds at once: four lanes with four chunks of eight each
  static constexpr int kSteps = kCeilDiv<Hidden, 64 * kStep>;
  static constexpr int kParts = kCeilDiv<Hidden, Warps * kSteps * kStep>;
  static constexpr int kExpertTiles = kCeilDiv<Experts, TileExperts>;

  static MOE_FN u32 first_expert() { return block_index() % kExpertTiles * TileExperts; }
  static MOE_FN u32 part() { return block_index() / kExpertTiles % kParts; }
  static MOE_FN u32 first_row() { return block_index() / (kExpertTiles * kParts) * TileRows; }
  static MOE_FN u32 warp() { return thread_index() / 32; }
  // Four neighbouring lanes share a line, which is an expert's weights or a row's hidden state.
  static MOE_FN u32 line() { return thread_index() % 32 / 4; }
  static MOE_FN u32 quarter() { return thread_index() % 4; }
  static MOE_FN u32 first_column() { return (part() * Warps + warp()) * kSteps * kStep + 8 * quarter(); }
};

// This lane's share of one step of `Count` lines. What lies outside the matrix is 0.
template <class T, int Count> struct Lines {
  Chunk<T, 8> at[Count][4];
};

// Where this lane's lines are: `count` of them, `Apart` rows from one to the next.
template <class G, int Count, int Apart, class T> struct LineSource {
  const T *matrix;
  i64 offsets[Count];
  u32 count;
  u32 column;
  u32 misalignment;

  MOE_FN LineSource(const T *start, i64 stride, u32 first, u32 end) : matrix(start), column(ahead(G::first_column())) {
    count = ahead(first < end && column < G::kHidden ? (end - first + Apart - 1) / Apart : 0);
    misalignment = ahead(static_cast<u32>(reinterpret_cast<u64>(start) | stride * sizeof(T)) % 16);
#pragma unroll
    for (int line = 0; line < Count; ++line)
      offsets[line] = ahead((first + line * Apart) * stride + column);
  }

  MOE_FN Lines<T, Count> load(int step) const {
    constexpr bool kWholeSlices = G::kHidden % (G::kSteps * G::kStep) == 0;
    const auto along = [&](int i) { return step * G::kStep + i % 4 * 32; };
    const auto exists = [&](u32 i) { return i / 4 < count && (kWholeSlices || column + along(i) < G::kHidden); };
    Lines<T, Count> lines = {};
    if (__builtin_expect(misalignment, 0) == 0) {
#pragma unroll
      for (int i = 0; i < 4 * Count; ++i)
        if (exists(i))
          lines.at[i / 4][i % 4].load_vector(matrix + offsets[i / 4] + along(i));
    } else {
#pragma unroll
      for (int i = 0; i < 4 * Count; ++i)
        if (exists(i))
          lines.at[i / 4][i % 4].load_elements(matrix + offsets[i / 4] + along(i));
    }
    return lines;
  }
};

// The first step is loaded ahead; for all but the widest models, it is the only one.
template <class G, class T> struct GateWeights {
  LineSource<G, G::kTileExperts / 8, 8, T> source;
  Lines<T, G::kTileExperts / 8> first;
};

template <class G, class T> MOE_FN GateWeights<G, T> load_gate_weights(const T *matrix) {
  const LineSource<G, G::kTileExperts / 8, 8, T> source(matrix, G::kHidden, G::first_expert() + G::line(), G::kExperts);
  return {source, source.load(0)};
}

// For tensor cores, lanes share out the rows as they do the experts. Otherwise each line's lanes take every row.
template <class G, int TensorCores, class T> MOE_FN auto locate_hidden(i64 rows, const T *hidden, i64 stride) {
  constexpr int kApart = TensorCores != 0 ? 8 : 1;
  return LineSource<G, G::kTileRows / kApart, kApart, T>(hidden, stride, G::first_row() + G::line() % kApart,
                                                         static_cast<u32>(rows));
}

// Each warp's sums, in shared memory. The pitch keeps a warp's stores in different banks.
template <class G> struct SliceSums {
  float at[G::kWarps][G::kTileRows][G::kTileExperts + 4];
};

MOE_FN void multiply_add(bf16 /*type*/, float (&sums)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  multiply_bf16(sums, a, b);
}
MOE_FN void multiply_add(f16 /*type*/, float (&sums)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  multiply_f16(sums, a, b);
}

// On tensor cores. They take the columns in any order that both operands share, so chunks go in as they were loaded.
template <class G, class T>
MOE_FN void project_slice(SliceSums<G> &slices, const GateWeights<G, T> &weights,
                          const LineSource<G, G::kTileRows / 8, 8, T> &hidden) {
  constexpr int kRowTiles = G::kTileRows / 8;
  constexpr int kExpertTiles = kCeilDiv<G::kTileExperts, 16>;
  constexpr bool kUpper = G::kTileExperts > 8;
  float sums[kRowTiles][kExpertTiles][2][4] = {}; // two chains, to halve the wait for each other
#pragma unroll 1
  for (int step = 0; step < G::kSteps; ++step) {
    const auto x = hidden.load(step);
    const auto w = step == 0 ? weights.first : weights.source.load(step);
#pragma unroll
    for (int i = 0; i < 8 * kExpertTiles; ++i) {
      const int tile = i % kExpertTiles;
      const int chunk = i / kExpertTiles / 2;
      const int word = i / kExpertTiles % 2 * 2;
      const u32(&lower)[4] = w.at[2 * tile][chunk].words.at;
      const u32(&upper)[4] = w.at[kUpper ? 2 * tile + 1 : 0][chunk].words.at;
      const u32 a[4] = {lower[word], kUpper ? upper[word] : 0, lower[word + 1], kUpper ? upper[word + 1] : 0};
#pragma unroll
      for (int rows = 0; rows < kRowTiles; ++rows) {
        const u32 b[2] = {x.at[rows][chunk].words.at[word], x.at[rows][chunk].words.at[word + 1]};
        multiply_add(T{}, sums[rows][tile][word / 2], a, b);
      }
    }
  }
#pragma unroll
  for (int rows = 0; rows < kRowTiles; ++rows) {
#pragma unroll
    for (int i = 0; i < G::kTileExperts / 4; ++i)
      slices.at[G::warp()][8 * rows + 2 * G::quarter() + i % 2][i / 2 * 8 + G::line()] =
          add(sums[rows][i / 4][0][i % 4], sums[rows][i / 4][1][i % 4]);
  }
}

// Tensor cores would round f32 weights, so these are multiplied one by one.
template <class G, class T>
MOE_FN void project_slice(SliceSums<G> &slices, const GateWeights<G, f32> &weights,
                          const LineSource<G, G::kTileRows, 1, T> &hidden) {
  float sums[G::kTileRows][2] = {};
#pragma unroll 1
  for (int step = 0; step < G::kSteps; ++step) {
    const auto x = hidden.load(step);
    const auto w = step == 0 ? weights.first : weights.source.load(step);
#pragma unroll
    for (int i = 0; i < 32; ++i) {
#pragma unroll
      for (int row = 0; row < G::kTileRows; ++row)
        sums[row][i % 2] = fma(w.at[0][i / 8][i % 8], x.at[row][i / 8][i % 8], sums[row][i % 2]);
    }
  }
#pragma unroll
  for (int row = 0; row < G::kTileRows; ++row) {
    float sum = add(sums[row][0], sums[row][1]);
    sum = add(sum, float_of(shuffle_xor(bits_of(sum), 1)));
    sum = add(sum, float_of(shuffle_xor(bits_of(sum), 2)));
    if (G::quarter() == 0)
      slices.at[G::warp()][row][G::line()] = sum;
  }
}

template <class G, class W, class Hidden>
MOE_FN const SliceSums<G> *project(const GateWeights<G, W> &weights, const Hidden &hidden) {
  __shared__ SliceSums<G> slices;
  project_slice(slices, weights, hidden);
  sync_block();
  return &slices;
}

// Where this thread's sums go in [rows, parts, experts].
template <class G> struct PartPlaces {
  static constexpr int kCount = kCeilDiv<G::kTileRows * G::kTileExperts, 32 * G::kWarps>;
  static constexpr u32 kNowhere = ~0U;
  u32 at[kCount];

  static MOE_FN u32 tile_row(int i) { return (i * 32 * G::kWarps + thread_index()) / G::kTileExperts; }
  static MOE_FN u32 tile_expert() { return thread_index() % G::kTileExperts; }
};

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
