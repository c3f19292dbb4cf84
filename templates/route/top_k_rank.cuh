// Top-k by a whole warp, in a few heats that take the same time whatever the keys are.
//
// In a heat, each lane holds a run of neighbouring candidates, and the runs are ranked by their best keys. The best K
// runs hold every winner, under ties too, and their keys go on in the order of their experts. Once 32 or fewer are
// left, those finalists are ranked one by one. For K = 2, were there only four lanes:
//   runs        {3 7} {9 1} {2 7} {4 5}
//   their ranks   1     0     2     3       the earlier 7 comes first
//   finalists    3 7   9 1                  whose ranks are 2, 1, 0 and 3
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/intrinsics/warp.cuh"
#include "route/column_sum.cuh"
#include "route/lane_set.cuh"
#include "route/rank_among.cuh"
#include "route/values.cuh"

namespace moe {

// Best first, with a value that each carried, and the sum of those in the order of column_sum.
template <class L, int K> struct RankedWinners {
  Columns<L, i32, K> ids;
  Columns<L, float, K> values;
  float sum;
};

// The `Count` candidates that a heat lets through: runs of `Run` keys, each from one lane. NaN fills the rest.
template <int Count, int Run> struct Qualifiers {
  static constexpr int kNextRun = kCeilDiv<Count, 32>;
  alignas(16) float keys[kRoundUp<32 * kNextRun, 4>];
  u32 lanes[32];

  MOE_FN void clear(u32 lane) {
#pragma unroll
    for (int i = 0; i < kNextRun; ++i)
      keys[32 * i + lane] = not_a_number();
    lanes[lane] = 0;
  }
  MOE_FN void admit(bool qualifies, u32 lane, const float (&run)[Run]) {
    using Part = Vector<float, kEvenShare<Run, 4>>;
    const i32 place = count_bits(ballot(qualifies) << (31 - lane)) - 1;
    if (!qualifies)
      return;
#pragma unroll
    for (int first = 0; first < Run; first += kEvenShare<Run, 4>) {
      Part part;
#pragma unroll
      for (int i = 0; i < kEvenShare<Run, 4>; ++i)
        part.at[i] = run[first + i];
      *reinterpret_cast<Part *>(keys + place * Run + first) = part;
    }
    lanes[place] = lane;
  }
  MOE_FN void read(u32 lane, float (&run)[kNextRun]) const {
    using Part = Vector<float, kEvenShare<kNextRun, 4>>;
#pragma unroll
    for (int i = 0; i < kNextRun; ++i)
      run[i] = reinterpret_cast<const Part *>(keys + lane * kNextRun)[i / kEvenShare<kNextRun, 4>]
                   .at[i % kEvenShare<kNextRun, 4>];
  }
  // Where a candidate was in the heat before.
  MOE_FN u32 earlier(u32 position) const { return lanes[position / Run] * Run + position % Run; }
};

template <int First, int Count, int Size> MOE_FN float best_of(const float (&x)[Size]) {
  if constexpr (Count == 1)
    return x[First];
  else
    return max(best_of<First, Count / 2>(x), best_of<First + Count / 2, Count - Count / 2>(x));
}

// One row's shared memory, from the heat in which `Lanes` lanes hold runs of `Run`. It is one struct so that all the
// heats' addresses differ by constants.
template <int K, int Lanes, int Run> struct Heats;

template <int K, int Count, int Run> struct LaterHeats {
  static constexpr int kRun = kCeilDiv<Count, 32>;
  Qualifiers<Count, Run> field;
  Heats<K, kCeilDiv<Count, kRun>, kRun> heats;

  // Once `field` has been filled.
  template <class L, class ExpertAt, class Carry>
  MOE_FN RankedWinners<L, K> hold(const ExpertAt &earlier_expert_at, const Carry &carry) {
    sync_warp();
    float run[kRun];
    field.read(L::lane(), run);
    const auto expert_at = [&](u32 position) { return earlier_expert_at(field.earlier(position)); };
    if constexpr (kRun == 1)
      return heats.template rank_finalists<L>(field.keys, run[0], expert_at(L::lane()), carry);
    else
      return heats.template hold<L>(run, expert_at, carry);
  }
};

template <int K, int Lanes, int Run> struct Heats {
  alignas(16) float heads[32];
  LaterHeats<K, kMin<K, Lanes> * Run, Run> later;

  template <class L, class ExpertAt, class Carry>
  MOE_FN RankedWinners<L, K> hold(const float (&run)[Run], const ExpertAt &expert_at, const Carry &carry) {
    const float head = best_of<0, Run>(run);
    later.field.clear(L::lane());
    heads[L::lane()] = head;
    sync_warp();
    later.field.admit(rank_among<32>(heads, L::lane(), head) < K, L::lane(), run);
    return later.template hold<L>(expert_at, carry);
  }
};

// The last heat.
template <int K, int Lanes> struct Heats<K, Lanes, 1> {
  alignas(16) float heads[32];
  alignas(16) float values[kRoundUp<K, 4>];
  i32 ids[K];

  template <class L, class ExpertAt, class Carry>
  MOE_FN RankedWinners<L, K> hold(const float (&run)[1], const ExpertAt &expert_at, const Carry &carry) {
    heads[L::lane()] = run[0];
    sync_warp();
    return rank_finalists<L>(heads, run[0], expert_at(L::lane()), carry);
  }

  template <class L, class Carry>
  MOE_FN RankedWinners<L, K> rank_finalists(const float *keys, float key, u32 expert, const Carry &carry) {
    constexpr int kRivals = kNextPowerOfTwo<kRoundUp<Lanes, 4>>;
    const float value = carry(key, expert);
    if (const i32 rank = rank_among<kRivals>(keys, L::lane() % kRivals, key); rank < K) {
      values[rank] = value;
      ids[rank] = static_cast<i32>(expert);
    }
    sync_warp();
    float terms[K];
#pragma unroll
    for (int i = 0; i < K; ++i)
      terms[i] = reinterpret_cast<const Vector<float, 4> *>(values)[i / 4].at[i % 4];
    const u32 column = min(L::lane(), u32{K - 1});
    return {{{ahead(ids[column])}}, {{values[column]}}, fold_halves(terms)};
  }
};

// How many heats come before the last, for runs of this length.
template <int K, int Run> constexpr int kEarlyHeats = 1 + kEarlyHeats<K, kCeilDiv<K * Run, 32>>;
template <int K> inline constexpr int kEarlyHeats<K, 1> = 0;

// How many lanes the set is known to be made of, or else 32.
template <class Set> constexpr int kLanesOf = 32;
template <int Count> inline constexpr int kLanesOf<LaneSet<Count>> = Count;

struct CarryKey {
  MOE_FN float operator()(float key, u32 /*expert*/) const { return key; }
};

// `carry(key, expert)` gives a finalist's value. All lanes call it together, those that have no finalist with NaN.
// Called by: all 32 lanes of a warp, once.
// Shared memory: for each row of the block and each heat, 64 words and the keys that go on.
// Barriers: of the warp only.
template <int K, class L, class Allowed, class Carry = CarryKey>
MOE_FN RankedWinners<L, K> top_k_rank(const PerExpert<L> &keys, const Allowed &allowed, const Carry &carry = {}) {
  static_assert(L::kLanes == 32 && L::kChunks == 1 && K <= 16);
  constexpr int kRun = L::kSlots;
  constexpr int kLanes = kLanesOf<Allowed>;
  const auto itself = [](u32 position) { return position; };
  float run[kRun];
  if constexpr (kEarlyHeats<K, kCeilDiv<kLanes * kRun, 32>> < kEarlyHeats<K, kRun>) {
    // Dealing the few allowed lanes' keys out again saves a heat.
#pragma unroll
    for (int slot = 0; slot < kRun; ++slot)
      run[slot] = ahead(nan_to_lowest(keys.at[slot]));
    __shared__ LaterHeats<K, kLanes * kRun, kRun> of_each_row[L::kRowsPerBlock];
    auto &later = of_each_row[L::row_in_block()];
    if constexpr (kLanes * kRun % 32 != 0) {
      later.field.clear(L::lane());
      sync_warp();
    }
    later.field.admit(allowed.has(0), L::lane(), run);
    return later.template hold<L>(itself, carry);
  } else {
#pragma unroll
    for (int slot = 0; slot < kRun; ++slot)
      run[slot] = allowed.has(slot) ? nan_to_lowest(keys.at[slot]) : not_a_number();
    // With runs of 1, the allowed lanes may lie anywhere among those that have experts.
    __shared__ Heats<K, kRun == 1 ? L::kExperts : kLanes, kRun> of_each_row[L::kRowsPerBlock];
    return of_each_row[L::row_in_block()].template hold<L>(run, itself, carry);
  }
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, i32, K> ids_of(const RankedWinners<L, K> &winners) { return winners.ids; }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, float, K> values_of(const RankedWinners<L, K> &winners) {
  return winners.values;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN float sum_of(const RankedWinners<L, K> &winners) { return winners.sum; }

} // namespace moe
