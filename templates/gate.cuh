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
  static MOE_FN u32 column(int step, int chunk) {
    return ((part() * Warps + warp()) * kSteps + step) * kStep + 32 * chunk + 8 * quarter();
  }
};

// This lane's share of one step of `Count` lines. What lies outside the matrix is 0.
template <class T, int Count> struct Lines {
  Chunk<T, 8> at[Count][4];
};

// Lines `first`, `first + Apart` and so on, below `end`.
template <class G, int Count, int Apart, class T>
MOE_FN Lines<T, Count> load_lines(const T *matrix, i64 stride, u32 first, u32 end, int step) {
  constexpr bool kWhole = G::kHidden % (G::kWarps * G::kSteps * G::kStep) == 0;
  const auto exists = [&](int i) {
    return first + i / 4 * Apart < end && (kWhole || G::column(step, i % 4) < G::kHidden);
  };
  const auto source = [&](int i) { return matrix + (first + i / 4 * Apart) * stride + G::column(step, i % 4); };
  Lines<T, Count> lines = {};
  if ((reinterpret_cast<u64>(matrix) | stride * sizeof(T)) % 16 == 0) {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i)
      if (exists(i))
        lines.at[i / 4][i % 4].load_vector(source(i));
  } else {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i)
      if (exists(i))
        lines.at[i / 4][i % 4].load_elements(source(i));
  }
  return lines;
}

// The first step is loaded ahead; for all but the widest models, it is the only one.
template <class G, class T> struct GateWeights {
  const T *matrix;
  Lines<T, G::kTileExperts / 8> first;

  MOE_FN Lines<T, G::kTileExperts / 8> load(int step) const {
    return load_lines<G, G::kTileExperts / 8, 8>(matrix, G::kHidden, G::first_expert() + G::line(), G::kExperts, step);
  }
};

template <class G, class T> MOE_FN GateWeights<G, T> load_gate_weights(const T *matrix) {
  GateWeights<G, T> weights;
  weights.matrix = matrix;
  weights.first = weights.load(0);
  return weights;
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
MOE_FN void project_slice(SliceSums<G> &slices, const GateWeights<G, T> &weights, u32 rows, const T *hidden,
                          i64 stride) {
  constexpr int kTiles = G::kTileRows / 8;
  constexpr bool kUpper = G::kTileExperts == 16;
  float sums[kTiles][2][4] = {}; // two chains, to halve the wait for each other
#pragma unroll 1
  for (int step = 0; step < G::kSteps; ++step) {
    const auto x = load_lines<G, kTiles, 8>(hidden, stride, G::first_row() + G::line(), rows, step);
    const auto w = step == 0 ? weights.first : weights.load(step);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int word = i % 2 * 2;
      const u32(&lower)[4] = w.at[0][i / 2].words.at;
      const u32(&upper)[4] = w.at[kUpper ? 1 : 0][i / 2].words.at;
      const u32 a[4] = {lower[word], kUpper ? upper[word] : 0, lower[word + 1], kUpper ? upper[word + 1] : 0};
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        const u32 b[2] = {x.at[tile][i / 2].words.at[word], x.at[tile][i / 2].words.at[word + 1]};
        multiply_add(T{}, sums[tile][i % 2], a, b);
      }
    }
  }
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
    for (int i = 0; i < G::kTileExperts / 4; ++i)
      slices.at[G::warp()][8 * tile + 2 * G::quarter() + i % 2][i / 2 * 8 + G::line()] =
          add(sums[tile][0][i], sums[tile][1][i]);
  }
}

// Tensor cores would round f32 weights, so these are multiplied one by one. Every line's lanes load every row.
template <class G, class T>
MOE_FN void project_slice(SliceSums<G> &slices, const GateWeights<G, f32> &weights, u32 rows, const T *hidden,
                          i64 stride) {
  float sums[G::kTileRows][2] = {};
#pragma unroll 1
  for (int step = 0; step < G::kSteps; ++step) {
    const auto x = load_lines<G, G::kTileRows, 1>(hidden, stride, G::first_row(), rows, step);
    const auto w = step == 0 ? weights.first : weights.load(step);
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

template <class G, class W, class T>
MOE_FN const SliceSums<G> *project(const GateWeights<G, W> &weights, i64 rows, const T *hidden, i64 stride) {
  __shared__ SliceSums<G> slices;
  project_slice(slices, weights, static_cast<u32>(rows), hidden, stride);
  sync_block();
  return &slices;
}

// Adds this block's slices, and writes them as [rows, parts, experts]. One part is the logits themselves.
template <class G, class T> MOE_FN void store_part(const SliceSums<G> *slices, i64 rows, T *output) {
#pragma unroll
  for (u32 first = 0; first < G::kTileRows * G::kTileExperts; first += 32 * G::kWarps) {
    const u32 tile_row = (first + thread_index()) / G::kTileExperts;
    const u32 tile_expert = thread_index() % G::kTileExperts;
    const u32 row = G::first_row() + tile_row;
    const u32 expert = G::first_expert() + tile_expert;
    if (tile_row >= G::kTileRows || row >= static_cast<u32>(rows) || expert >= G::kExperts)
      continue;
    float terms[G::kWarps];
#pragma unroll
    for (int warp = 0; warp < G::kWarps; ++warp)
      terms[warp] = slices->at[warp][tile_row][tile_expert];
    // Slices past the end add +0 under some schedules, so none may give -0.
    narrow(output[(row * G::kParts + G::part()) * G::kExperts + expert], add(add_pairwise(terms), 0.0F));
  }
}

} // namespace moe
