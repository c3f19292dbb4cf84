// Top-k by filtering, for throughput. The row is dealt into buckets; the K-th best of their maxima is a threshold
// that every winner reaches and few others do. Those few are ranked exactly, by counting.
#pragma once

#include "shared_row.cuh"
#include "sort.cuh"
#include "top_k_scan.cuh"

namespace moe {

template <int K, int Buckets, class L, class Allowed>
MOE_FN float find_threshold(const PerExpert<L> &keys, const Allowed &allowed) {
  constexpr int kEach = Buckets / L::kLanes;
  static_assert(K <= Buckets && 1 <= kEach && kEach <= L::kSlots);
  float maxima[kEach];
#pragma unroll
  for (int bucket = 0; bucket < kEach; ++bucket) {
    maxima[bucket] = -infinity();
#pragma unroll
    for (int slot = bucket; slot < L::kSlots; slot += kEach)
      if (allowed(slot))
        maxima[bucket] = max(maxima[bucket], keys.at[slot]);
  }
  sort_across_lanes<L>(maxima);
  return from_lane<L>(maxima[(K - 1) % kEach], (K - 1) / kEach);
}

// A bit for each of this lane's slots whose key is not below the threshold. NaN passes, and ranks last later.
template <class L> struct Passed {
  static constexpr int kWords = kCeilDiv<L::kSlots, 32>;
  u32 words[kWords];
  u32 count = 0;

  template <class Allowed> MOE_FN Passed(const PerExpert<L> &keys, const Allowed &allowed, float threshold) {
    const float offset = sub(0.0F, threshold); // never -0, so an equal key never gives a negative difference
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      u32 below = 0;
      u32 open = 0;
#pragma unroll
      for (int bit = 31; bit >= 0; --bit) {
        const int slot = 32 * word + bit;
        if (slot < L::kSlots) {
          below = shift_in_sign(below, add(keys.at[slot % L::kSlots], offset));
          open |= allowed(slot) ? 1U << bit : 0;
        }
      }
      words[word] = open & ~below;
      count += count_bits(words[word]);
    }
  }

  MOE_FN void list(u32 *experts) const {
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
#pragma unroll 1
      for (u32 bits = words[word]; bits != 0;) {
        const u32 bit = highest_bit(bits);
        bits ^= 1U << bit;
        *experts++ = L::expert(32 * word + bit);
      }
    }
  }
};

// A key and its expert as one integer, so that one comparison also settles ties.
template <bool Narrow> struct Candidate {
  using Code = u64;
  static MOE_FN Code make(float key, u32 expert) { return u64{encode_key(key)} << 32 | with_expert(0, expert); }
  static MOE_FN float key(Code code) { return decode_key(static_cast<u32>(code >> 32)); }
};
template <> struct Candidate<true> {
  using Code = u32;
  static MOE_FN Code make(float key, u32 expert) { return with_expert(encode_key(key), expert); }
  static MOE_FN float key(Code code) { return decode_key(without_expert(code)); }
};

// One row's scratch space. Its size is an odd number of 16-byte words, which spreads rows over the banks.
template <class Code, int K, int Capacity> struct Shortlist {
  static constexpr int kPerWord = 16 / sizeof(Code);
  static constexpr int kUsedWords = Capacity / kPerWord + Capacity / 4 + kCeilDiv<K, kPerWord>;
  Vector<Code, kPerWord> codes[Capacity / kPerWord];
  u32 experts[Capacity];
  alignas(16) Code ranked[kRoundUp<K, kPerWord> + (1 - kUsedWords % 2) * kPerWord];
};

// Ranks the first `count` <= `Size` listed experts, and files the K best under their ranks.
template <int Size, int K, bool Narrow, class L, class List>
MOE_FN void rank_candidates(List &list, u32 count, SharedRow<L> keys) {
  using Code = typename Candidate<Narrow>::Code;
  using Mine = Columns<L, Code, Size>;
  Mine mine;
#pragma unroll
  for (int slot = 0; slot < Mine::kSlots; ++slot) {
    const u32 index = Mine::column(slot);
    const u32 expert = index < count ? list.experts[index] : 0;
    const Code code = Candidate<Narrow>::make(keys[expert], expert);
    mine.at[slot] = index < count ? code : kNoKey;
    if (Mine::holds(slot))
      list.codes[index / List::kPerWord].at[index % List::kPerWord] = mine.at[slot];
  }
  sync_warp();

  u32 ranks[Mine::kSlots] = {};
  constexpr int kUnroll = Size * Mine::kSlots <= 128 ? Size : 2;
#pragma unroll kUnroll
  for (int word = 0; word < Size / List::kPerWord; ++word) {
    const auto others = list.codes[word];
#pragma unroll
    for (int i = 0; i < List::kPerWord; ++i) {
#pragma unroll
      for (int slot = 0; slot < Mine::kSlots; ++slot)
        ranks[slot] += others.at[i] > mine.at[slot] ? 1 : 0;
    }
  }
#pragma unroll
  for (int slot = 0; slot < Mine::kSlots; ++slot)
    if (ranks[slot] < K && Mine::column(slot) < count)
      list.ranked[ranks[slot]] = mine.at[slot];
  sync_warp();
}

// `Narrow` says that the keys were 16 bits wide. A row that is `ignored` gets any ids in range, and quickly.
template <int K, bool Narrow, int Buckets, class L, class Allowed>
MOE_FN Winners<L, K> top_k_filter(const PerExpert<L> &keys, SharedRow<L> shared_keys, const Allowed &allowed,
                                  bool ignored) {
  // About K + K^2 / (2 * Buckets) keys pass. Over 99% of random rows fit the usual size, and nearly all the largest.
  constexpr int kCapacity = kRoundUp<2 * K + 8, 4>;
  constexpr int kUsual = kMin<kCapacity, kRoundUp<K + kCeilDiv<K * K, Buckets> + 2, Narrow ? 4 : 2>>;
  using Code = typename Candidate<Narrow>::Code;
  __shared__ Shortlist<Code, K, kCapacity> lists[L::kRowsPerBlock];
  auto &list = lists[L::row_in_block()];

  const Passed<L> passed(keys, allowed, find_threshold<K, Buckets>(keys, allowed));
  const u32 end = running_sum<L>(ignored ? 0 : passed.count);
  const u32 count = from_lane<L>(end, L::kLanes - 1);
  const u32 longest = warp_max(count);
  if (longest > kCapacity)
    return scan_in_loop<K, Narrow>(encode_keys<Narrow>(keys, allowed));

  if (!ignored)
    passed.list(list.experts + (end - passed.count));
  sync_warp();
  if (longest <= kUsual)
    rank_candidates<kUsual, K, Narrow>(list, count, shared_keys);
  else
    rank_candidates<kCapacity, K, Narrow>(list, count, shared_keys);

  Winners<L, K> winners;
#pragma unroll
  for (int slot = 0; slot < winners.ids.kSlots; ++slot) {
    const bool filled = winners.ids.holds(slot) && !ignored;
    const Code code = filled ? list.ranked[winners.ids.column(slot)] : Candidate<Narrow>::make(0.0F, 0);
    winners.ids.at[slot] = expert_of(static_cast<u32>(code));
    winners.keys.at[slot] = Candidate<Narrow>::key(code);
  }
  return winners;
}

} // namespace moe
