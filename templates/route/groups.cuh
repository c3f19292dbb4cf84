// Limiting the choice to the best groups of experts.
#pragma once

#include "route/best_two.cuh"
#include "route/expert_set.cuh"
#include "route/keys.cuh"
#include "route/shared_row.cuh"

namespace moe {

// The sum of a group's best one or two values. `Team` neighbouring lanes each read a part of the group.
template <int Size, int Top, int Team, class L> MOE_FN float sum_of_best_two(SharedRow<L> values, u32 group) {
  constexpr int kEach = Size / Team;
  constexpr int kPart = kEach % SharedRow<L>::kPart == 0 ? SharedRow<L>::kPart : 1;
  constexpr int kParts = kEach / kPart;
  // Starting at different parts keeps the lanes out of each other's banks.
  const u32 start = kParts == kNextPowerOfTwo<kParts> ? L::lane() * kMin<kParts, 8> / 8 : 0;
  const u32 first = group * Size + L::lane() % Team * kEach;
  float x[kEach];
#pragma unroll
  for (int i = 0; i < kParts; ++i) {
    const u32 position = values.position(first + (i ^ (start % kParts)) * kPart);
    const auto part = *reinterpret_cast<const Vector<float, kPart> *>(values.values + position);
#pragma unroll
    for (int j = 0; j < kPart; ++j)
      x[i * kPart + j] = part.at[j];
  }
  return sum_of_teams_best<Top, Team>(x);
}

// The same sum for any `Top` and size, best value first, by one lane.
template <int Size, int Top, class L> MOE_FN float sum_of_best(SharedRow<L> values, u32 group) {
  float sum = 0.0F;
  u64 previous = ~u64{0};
#pragma unroll 1
  for (int taken = 0; taken < Top; ++taken) {
    u64 best = 0;
#pragma unroll 4
    for (int member = 0; member < Size; ++member) {
      const u64 code = u64{encode_key(values[group * Size + member])} << 32 | static_cast<u32>(member);
      best = code < previous && code > best ? code : best;
    }
    sum = add(sum, decode_key(static_cast<u32>(best >> 32)));
    previous = best;
  }
  return sum;
}

// How many groups rank above `group`, whose own code is `code`.
template <int Groups> MOE_FN u32 groups_above(const u32 *codes, u32 group, u32 code) {
  u32 rank = 0;
#pragma unroll 16
  for (u32 other = 0; other < Groups; ++other)
    rank += static_cast<u32>(codes[other] > code - static_cast<u32>(other < group)); // a lower group also wins a tie
  return rank;
}

template <int Size, class L> MOE_FN auto members_of(const signed char *kept_groups) {
  constexpr int kRun = kEvenShare<Size, kEvenShare<L::kWidth, 32>>;
  ExpertSet<L, kRun> members;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; slot += kRun)
    members.add_run(slot, static_cast<u32>(L::holds(slot) ? kept_groups[L::expert(slot) / Size] : 0));
  return members;
}

// The experts of the `Kept` groups whose `Top` best values have the largest sums.
// Called by: all 32 lanes of a warp, once.
// Shared memory: 5 bytes a group, rounded up, for each row of the block; it reads `values`.
// Barriers: two of the warp.
template <int Groups, int Kept, int Top, class L> MOE_FN auto keep_groups(SharedRow<L> values) {
  constexpr int kSize = L::kExperts / Groups;
  constexpr int kTop = kMin<Top, kSize>;
  constexpr int kSpare = kEvenShare<kSize, kCeilDiv<L::kLanes, kNextPowerOfTwo<Groups>>>;
  constexpr bool kInRegisters = kTop <= 2 && kSize / kSpare <= 64;
  constexpr int kLanesEach = kInRegisters ? kSpare : 1;
  constexpr int kAtOnce = L::kLanes / kLanesEach;
  constexpr int kUnroll = Groups <= 4 * kAtOnce ? 4 : 1;
  struct Scratch {
    alignas(16) u32 codes[kRoundUp<Groups, 4>];
    signed char kept[kRoundUp<Groups, 16>]; // widens to all bits or none
  };
  __shared__ Scratch scratches[L::kRowsPerBlock];
  Scratch &scratch = scratches[L::row_in_block()];
  const bool leader = L::lane() % kLanesEach == 0;

  u32 code = kNoKey;
#pragma unroll kUnroll
  for (int first = 0; first < Groups; first += kAtOnce) {
    const u32 group = first + L::lane() / kLanesEach;
    const u32 real_group = min(group, static_cast<u32>(Groups - 1));
    if constexpr (kInRegisters)
      code = encode_key(sum_of_best_two<kSize, kTop, kLanesEach>(values, real_group));
    else
      code = encode_key(sum_of_best<kSize, kTop>(values, real_group));
    if (leader && group < Groups)
      scratch.codes[group] = code;
  }
  sync_warp();

#pragma unroll kUnroll
  for (int first = 0; first < Groups; first += kAtOnce) {
    const u32 group = first + L::lane() / kLanesEach;
    if constexpr (Groups > kAtOnce)
      code = scratch.codes[min(group, static_cast<u32>(Groups - 1))];
    const u32 rank = groups_above<Groups>(scratch.codes, group, code);
    if (leader && group < Groups)
      scratch.kept[group] = rank < Kept ? -1 : 0;
  }
  sync_warp();
  return members_of<kSize, L>(scratch.kept);
}

} // namespace moe
