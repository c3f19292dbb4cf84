// Top-k by one thread, for the fewest instructions. It filters as top_k_filter.cuh does, but on keys that are rounded
// to bf16, two to an instruction. Rounding keeps their order, so every winner passes. Those that pass are read again,
// and ranked by their exact keys.
#pragma once

#include "core/half.cuh"
#include "core/intrinsics/convert_pairs.cuh"
#include "core/intrinsics/pairs.cuh"
#include "core/intrinsics/warp.cuh"
#include "core/network.cuh"
#include "route/winners.cuh"

namespace moe {

struct KeyPair {
  u32 bits;

  MOE_FN KeyPair swapped() const { return {pick_bytes(bits, 0, 0x1032)}; }
};
MOE_FN KeyPair max(KeyPair a, KeyPair b) { return {max_of_pairs(a.bits, b.bits)}; }
MOE_FN KeyPair worse(KeyPair a, KeyPair b) { return {min_of_pairs(a.bits, b.bits)}; }

// Eight neighbouring keys.
MOE_FN Vector<KeyPair, 4> pairs_at(const bf16 *keys) { return *reinterpret_cast<const Vector<KeyPair, 4> *>(keys); }
template <class T> MOE_FN Vector<KeyPair, 4> pairs_at(const T *keys) {
  Chunk<T, 8> chunk;
  chunk.load_vector(keys);
  Vector<KeyPair, 4> pairs;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    pairs.at[i] = {round_to_bf16_pair(chunk[2 * i], chunk[2 * i + 1])};
  return pairs;
}

// The K-th best of 32 buckets' maxima, in both halves.
template <int K, int Experts, class T> MOE_FN KeyPair pair_threshold(const T *keys) {
  KeyPair maxima[16];
#pragma unroll
  for (KeyPair &maximum : maxima)
    maximum = {0xff80ff80U}; // -inf
#pragma unroll
  for (int step = 0; step < Experts / 8; ++step) {
    const auto pairs = pairs_at(keys + 8 * step);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      maxima[step % 4 * 4 + i] = max(maxima[step % 4 * 4 + i], pairs.at[i]);
  }
  // The halves are two sorted lists. The best K of both are the better of one's i-th and the other's (K - 1 - i)-th.
  sort_in_lane(maxima);
  KeyPair least = max(maxima[0], maxima[K - 1].swapped());
#pragma unroll
  for (int i = 1; 2 * i < K; ++i)
    least = worse(least, max(maxima[i], maxima[K - 1 - i].swapped()));
  return worse(least, least.swapped());
}

// A bit for each key that is not below the threshold, NaN included. Bit 8 * b + j of a word is its key 4 * j + b.
template <int Experts> struct Survivors {
  static constexpr int kWords = kCeilDiv<Experts, 32>;
  u32 words[kWords] = {};
  u32 count = 0;

  template <class T> MOE_FN Survivors(const T *keys, KeyPair threshold) {
    constexpr u32 kOnes = 0x3f803f80U;
    const u32 offset = fma_of_pairs(threshold.bits, kOnes | 0x80008000U, 0); // never -0, as in Passed
#pragma unroll
    for (int step = 0; step < Experts / 8; ++step) {
      const auto pairs = pairs_at(keys + 8 * step);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const u32 below = pick_bytes(fma_of_pairs(pairs.at[2 * i].bits, kOnes, offset),
                                     fma_of_pairs(pairs.at[2 * i + 1].bits, kOnes, offset), 0xfdb9);
        words[step / 4] |= ~below & 0x01010101U << (step % 4 * 2 + i);
      }
    }
#pragma unroll
    for (const u32 word : words)
      count += count_bits(word);
  }

  // Each as the number of its bit, `Apart` places from the last.
  template <int Apart> MOE_FN void list(unsigned short *places) const {
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
#pragma unroll 1
      for (u32 bits = words[word]; bits != 0; bits &= bits - 1, places += Apart)
        *places = static_cast<unsigned short>(32 * word + highest_bit(bits & (0 - bits)));
    }
  }
  static MOE_FN u32 expert(u32 bit) { return (bit & ~31U) | bit % 8 * 4 | bit / 8 % 4; }
};

// The best K so far. A 16-bit key has room for its expert in one word; an f32 takes two.
template <int K, class T> struct Leaders {
  u32 codes[K] = {};

  MOE_FN void offer(float key, u32 expert) {
    const u32 code = with_expert(encode_key(key), expert);
#pragma unroll
    for (int i = K - 1; i >= 0; --i)
      codes[i] = max(codes[i], i > 0 ? min(codes[(i + K - 1) % K], code) : code);
  }
  MOE_FN float key(int rank) const { return decode_key(without_expert(codes[rank])); }
  MOE_FN i32 expert(int rank) const { return expert_of(codes[rank]); }
};

template <int K> struct Leaders<K, f32> {
  u64 codes[K] = {};

  MOE_FN void offer(float key, u32 expert) {
    const u64 code = u64{encode_key(key)} << 32 | ~expert;
#pragma unroll
    for (int i = K - 1; i >= 0; --i) {
      codes[i] = code > codes[i] ? code : codes[i];
      codes[i] = i > 0 && code > codes[(i + K - 1) % K] ? codes[(i + K - 1) % K] : codes[i];
    }
  }
  MOE_FN float key(int rank) const { return decode_key(static_cast<u32>(codes[rank] >> 32)); }
  MOE_FN i32 expert(int rank) const { return static_cast<i32>(~codes[rank]); }
};

// `keys` is this thread's row, in shared memory. A row that is `ignored` gets any ids in range, and quickly.
// Called by: all 32 lanes of a warp.
// Shared memory: 4 * K + 16 bytes for each row of the block.
// Barriers: one of the warp.
template <class L, int K, class T> MOE_FN Winners<L, K> top_k_thread(const T *keys, bool ignored) {
  static_assert(L::kLanes == 1 && L::kExperts % 8 == 0 && K <= 16);
  constexpr int kCapacity = 2 * K + 8;
  __shared__ unsigned short lists[kCapacity][L::kRowsPerBlock];
  const KeyPair threshold = pair_threshold<K, L::kExperts>(keys);
  sync_warp(); // or the compiler holds the whole row in registers
  const Survivors<L::kExperts> survivors(keys, threshold);
  const bool crowded = survivors.count > kCapacity;
  if (!crowded)
    survivors.template list<L::kRowsPerBlock>(&lists[0][0] + L::row_in_block());

  Leaders<K, T> leaders;
  const u32 candidates = crowded ? L::kExperts : survivors.count;
#pragma unroll 2
  for (u32 i = 0; i < (ignored ? 0 : candidates); ++i) {
    const u32 expert = crowded ? i : survivors.expert(lists[i][L::row_in_block()]);
    leaders.offer(widen(keys[expert]), expert);
  }
  Winners<L, K> winners;
#pragma unroll
  for (int rank = 0; rank < K; ++rank) {
    winners.ids.at[rank] = ignored ? 0 : leaders.expert(rank);
    winners.keys.at[rank] = leaders.key(rank);
  }
  return winners;
}

} // namespace moe
