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
      if (allowed.has(slot))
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
#pragma unroll
      for (int bit = 31; bit >= 0; --bit) {
        const int slot = 32 * word + bit;
        if (slot < L::kSlots)
          below = shift_in_sign(below, add(keys.at[slot % L::kSlots], offset));
      }
      words[word] = allowed.words[word] & ~below;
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

// One row's scratch space. Its size is an odd number of 16-byte words, which spreads rows over the banks.
template <int K, int Usual, int Capacity> struct Shortlist {
  static constexpr int kUsedWords = (Usual + Capacity + kRoundUp<K, 4>) / 4;
  Vector<float, 4> keys[Usual / 4];
  u32 experts[Capacity];
  u32 ranked[kRoundUp<K, 4> + (kUsedWords % 2 == 0 ? 4 : 0)];
};

template <int First, int Last, class Mine> MOE_FN void count_better(Mine &ranks, const Mine &mine, const float *keys) {
#pragma unroll
  for (int first = First; first < Last; first += 4) {
    const auto others = *reinterpret_cast<const Vector<float, 4> *>(keys + first);
#pragma unroll
    for (int i = 0; i < 4 * Mine::kSlots; ++i)
      ranks.at[i / 4] = add(ranks.at[i / 4], one_if_greater(others.at[i % 4], mine.at[i / 4]));
  }
}

// Files the best K of `count` <= `Size` listed experts under their ranks. Gives up, for the whole warp, if a winner
// ties or is NaN. `longest` is the warp's largest count.
template <int Size, int K, bool Narrow, class L, class List>
MOE_FN bool rank_distinct(List &list, u32 count, u32 longest, SharedRow<L> keys) {
  constexpr float kZero = 0x1p23F; // from here on, a float's low bits count in ones
  using Mine = Columns<L, float, Size>;
  Mine mine;
  Mine ranks;
  u32 experts[Mine::kSlots];
  float *listed_keys = list.keys[0].at;
#pragma unroll
  for (int slot = 0; slot < Mine::kSlots; ++slot) {
    const u32 index = Mine::column(slot);
    experts[slot] = index < count ? list.experts[index] : 0;
    const float key = Narrow ? untied(keys[experts[slot]], experts[slot]) : keys[experts[slot]];
    mine.at[slot] = index < count ? key : -infinity();
    ranks.at[slot] = index < count ? kZero : kZero + K;
    if (Mine::holds(slot))
      listed_keys[index] = mine.at[slot];
  }
  sync_warp();
  constexpr int kAlways = kMin<Size, kRoundUp<K + K / 3, 4>>;
  count_better<0, kAlways>(ranks, mine, listed_keys);
  if (longest > kAlways)
    count_better<kAlways, Size>(ranks, mine, listed_keys);

  // Distinct ranks earn K, K - 1, ... 1 points. Experts that share a rank earn more.
  constexpr u32 kPoints = K * (K + 1) / 2;
  u32 points = count == 0 && L::lane() == 0 ? kPoints : 0;
#pragma unroll
  for (int slot = 0; slot < Mine::kSlots; ++slot)
    points += bits_of(kZero + K) - min(bits_of(ranks.at[slot]), bits_of(kZero + K));
  if (warp_sum(points) != kPoints * (32 / L::kLanes))
    return false;
#pragma unroll
  for (int slot = 0; slot < Mine::kSlots; ++slot)
    if (ranks.at[slot] < kZero + K)
      list.ranked[bits_of(ranks.at[slot]) - bits_of(kZero)] = experts[slot];
  return true;
}

// The same for any list.
template <int K, class L, class List> MOE_FN void rank_any(List &list, u32 count, SharedRow<L> keys) {
#pragma unroll 1
  for (u32 index = L::lane(); index < count; index += L::kLanes) {
    const u32 expert = list.experts[index];
    const float key = nan_to_lowest(keys[expert]);
    u32 rank = 0;
#pragma unroll 2
    for (u32 other = 0; other < count; ++other) {
      const u32 rival = list.experts[other];
      const float rival_key = nan_to_lowest(keys[rival]);
      rank += (rival < expert ? rival_key >= key : rival_key > key) ? 1 : 0;
    }
    if (rank < K)
      list.ranked[rank] = expert;
  }
}

// `Narrow` says that the keys were 16 bits wide. A row that is `ignored` gets any ids in range, and quickly.
template <int K, bool Narrow, int Buckets, class L, class Allowed>
MOE_FN Winners<L, K> top_k_filter(const PerExpert<L> &keys, SharedRow<L> shared_keys, const Allowed &allowed,
                                  bool ignored) {
  // About K + K^2 / (2 * Buckets) keys pass, and in 999 of 1000 random rows no more than kUsual.
  constexpr int kCapacity = kRoundUp<2 * K + 8, 4>;
  constexpr int kUsual = kMin<kCapacity, kRoundUp<K + kCeilDiv<K * K, Buckets> + K / 3 + 1, 4>>;
  __shared__ Shortlist<K, kUsual, kCapacity> lists[L::kRowsPerBlock];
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
  if (longest > kUsual || !rank_distinct<kUsual, K, Narrow>(list, count, longest, shared_keys))
    rank_any<K>(list, count, shared_keys);
  sync_warp();

  Winners<L, K> winners;
#pragma unroll
  for (int slot = 0; slot < winners.ids.kSlots; ++slot) {
    const u32 expert = winners.ids.holds(slot) && !ignored ? list.ranked[winners.ids.column(slot)] : 0;
    winners.ids.at[slot] = static_cast<i32>(expert);
    winners.keys.at[slot] = nan_to_lowest(shared_keys[expert]);
  }
  return winners;
}

} // namespace moe
