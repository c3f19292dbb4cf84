// Top-k by filtering, for throughput. The row is dealt into buckets; the K-th best of their maxima is a threshold
// that every winner reaches and few others do. Those few are ranked exactly, by counting.
//
// For K = 2 and the buckets {8, 9} {3, 5} {1, 7} {2, 4}, the maxima are 9, 5, 7 and 4, so the threshold is 7. The keys
// 8, 9 and 7 reach it. They have 1, 0 and 2 greater keys, which are their ranks.
#pragma once

#include "core/intrinsics/compare.cuh"
#include "core/lane_network.cuh"
#include "core/running_sum.cuh"
#include "route/shared_row.cuh"
#include "route/top_k_scan.cuh"

namespace moe {

// `bits` is the OR of this lane's keys.
template <LowBits Low> MOE_FN u32 spare_bits(u32 bits) {
  return Low == LowBits::OftenZero && any_lane((bits & kExpertBits) != 0) ? 0 : kExpertBits;
}

// Puts the expert in the key's `spare` low bits, so that the lower of two with equal keys comes first. An infinity
// becomes NaN.
MOE_FN float untied(float key, u32 expert, u32 spare) {
  const u32 bits = bits_of(add(key, 0.0F)); // -0 becomes +0
  const auto negative = static_cast<u32>(static_cast<i32>(bits) >> 31);
  return float_of(bits | (~(expert ^ negative) & spare));
}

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
template <int K, int Capacity> struct Shortlist {
  alignas(16) float keys[Capacity];
  u32 experts[Capacity];
  u32 ranked[kRoundUp<K + 4, 8> - 4];
};

// Files the best K of `count` listed experts under their ranks. A row fails if there are more than `Size`, or if a
// winner ties or is NaN. Returns the first lanes of the warp's rows that failed, as a mask.
template <int Size, int K, LowBits Low, class L, class List>
MOE_FN u32 rank_distinct(List &list, u32 count, SharedRow<L> keys) {
  constexpr float kZero = 0x1p23F; // from here on, a float's low bits count in ones
  using Mine = Columns<L, float, Size>;
  Mine mine;
  Mine ranks;
  u32 experts[Mine::kSlots];
  u32 low_bits = 0;
#pragma unroll
  for (int slot = 0; slot < Mine::kSlots; ++slot) {
    experts[slot] = Mine::column(slot) < count && Mine::holds(slot) ? list.experts[Mine::column(slot)] : 0;
    mine.at[slot] = keys[experts[slot]];
    low_bits |= bits_of(mine.at[slot]);
  }
  const u32 spare = spare_bits<Low>(low_bits);
#pragma unroll
  for (int slot = 0; slot < Mine::kSlots; ++slot) {
    const u32 index = Mine::column(slot);
    const bool listed = index < count && Mine::holds(slot);
    const float key = Low == LowBits::Any ? mine.at[slot] : untied(mine.at[slot], experts[slot], spare);
    mine.at[slot] = listed ? key : -infinity();
    ranks.at[slot] = listed ? kZero : kZero + K;
    if (Mine::holds(slot))
      list.keys[index] = mine.at[slot];
  }
  sync_warp();
#pragma unroll
  for (int first = 0; first < Size; first += 4) {
    const auto others = *reinterpret_cast<const Vector<float, 4> *>(list.keys + first);
#pragma unroll
    for (int i = 0; i < 4 * Mine::kSlots; ++i)
      ranks.at[i / 4] = add(ranks.at[i / 4], one_if_greater(others.at[i % 4], mine.at[i / 4]));
  }

  // Distinct ranks earn K, K - 1, ... 1 points. Experts that share a rank earn more.
  u32 points = 0;
#pragma unroll
  for (int slot = 0; slot < Mine::kSlots; ++slot)
    points += bits_of(kZero + K) - min(bits_of(ranks.at[slot]), bits_of(kZero + K));
  const bool failed = row_sum<L>(points) > K * (K + 1) / 2 || count > Size;
#pragma unroll
  for (int slot = 0; slot < Mine::kSlots; ++slot)
    if (!failed && ranks.at[slot] < kZero + K)
      list.ranked[bits_of(ranks.at[slot]) - bits_of(kZero)] = experts[slot];
  return ballot(failed && L::lane() == 0);
}

// The same for any list. One slow row holds up a whole launch, so all the warp's lanes work on it.
template <int K, class L, class List> MOE_FN void rank_any(List &list, u32 count, SharedRow<L> keys) {
  const u32 lane = thread_index() % 32;
  const u32 padded = (count + 3) / 4 * 4;
  sync_warp();
#pragma unroll 1
  for (u32 index = lane; index < padded; index += 32) {
    list.keys[index] = index < count ? nan_to_lowest(keys[list.experts[index]]) : not_a_number();
    if (index >= count)
      list.experts[index] = 0;
  }
  sync_warp();
#pragma unroll 1
  for (u32 index = lane; index < count; index += 32) {
    const u32 expert = list.experts[index];
    const float key = list.keys[index];
    u32 rank = 0;
#pragma unroll 1
    for (u32 first = 0; first < padded; first += 4) {
      const auto rivals = *reinterpret_cast<const Vector<u32, 4> *>(list.experts + first);
      const auto rival_keys = *reinterpret_cast<const Vector<float, 4> *>(list.keys + first);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        rank += static_cast<u32>(rivals.at[i] < expert ? rival_keys.at[i] >= key : rival_keys.at[i] > key);
    }
    if (rank < K)
      list.ranked[rank] = expert;
  }
}

// A row that is `ignored` gets any ids in range, and quickly.
// Called by: all 32 lanes of a warp, once.
// Shared memory: a Shortlist for each row of the block; it reads `shared_keys` of all the warp's rows.
// Barriers: of the warp only.
template <int K, LowBits Low, int Buckets, class L, class Allowed>
MOE_FN Winners<L, K> top_k_filter(const PerExpert<L> &keys, SharedRow<L> shared_keys, const Allowed &allowed,
                                  bool ignored) {
  // About K + K^2 / (2 * Buckets) keys pass, and in 99 of 100 random rows no more than kUsual.
  constexpr int kCapacity = kRoundUp<2 * K + 8, 4>;
  constexpr int kUsual = kMin<kCapacity, kRoundUp<K + kCeilDiv<K * K, Buckets> + 2, 4>>;
  __shared__ Shortlist<K, kCapacity> lists[L::kRowsPerBlock];
  auto &list = lists[L::row_in_block()];

  const Passed<L> passed(keys, allowed, find_threshold<K, Buckets>(keys, allowed));
  const u32 end = running_sum<L>(ignored ? 0 : passed.count);
  const u32 count = from_lane<L>(end, L::kLanes - 1);
  if (any_lane(count > kCapacity))
    return scan_in_loop<K, Low == LowBits::Zero>(encode_keys<Low == LowBits::Zero>(keys, allowed));

  if (!ignored)
    passed.list(list.experts + (end - passed.count));
  sync_warp();
  for (u32 failed = rank_distinct<kUsual, K, Low>(list, count, shared_keys); failed != 0;) {
    const u32 lane = highest_bit(failed);
    failed ^= 1U << lane;
    const int rows_on = static_cast<int>(lane / L::kLanes) - static_cast<int>(thread_index() % 32 / L::kLanes);
    rank_any<K>(lists[L::row_in_block() + rows_on], shuffle(count, static_cast<int>(lane), 32),
                shared_keys.neighbour(rows_on));
  }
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
