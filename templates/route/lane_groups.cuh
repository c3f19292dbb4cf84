// Limiting the choice to the best groups, where each is a run of whole lanes.
#pragma once

#include "route/best_two.cuh"
#include "route/lane_set.cuh"
#include "route/rank_among.cuh"
#include "route/values.cuh"

namespace moe {

// As keep_groups, for groups of 1, 2, 4 or 8 lanes that are judged by one or two values.
// Called by: all 32 lanes of a warp, once.
// Shared memory: up to 32 floats for each row of the block.
// Barriers: one of the warp.
template <int Groups, int Kept, int Top, class L> MOE_FN auto keep_lane_groups(const PerExpert<L> &values) {
  constexpr int kSize = L::kExperts / Groups;
  constexpr int kTeam = kSize / L::kWidth;
  static_assert(L::kLanes == 32 && L::kChunks == 1 && kTeam * L::kWidth == kSize && Top <= 2);
  __shared__ Vector<float, 4> all_sums[L::kRowsPerBlock][8 / kTeam];
  auto *sums = reinterpret_cast<float *>(all_sums[L::row_in_block()]);

  const float sum = nan_to_lowest(sum_of_teams_best<kMin<Top, kSize>, kTeam>(values.at));
  const float key = L::holds(0) ? sum : not_a_number();
  const u32 group = L::lane() / kTeam;
  if (L::lane() % kTeam == 0)
    sums[group] = key;
  sync_warp();
  return LaneSet<Kept * kTeam>{rank_among<32 / kTeam>(sums, group, key) < Kept};
}

} // namespace moe
