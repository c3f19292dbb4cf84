// The block tables, from the experts' counts.
#pragma once

#include "core/running_sum.cuh"
#include "sort/block_tables.cuh"
#include "sort/scan.cuh"

namespace moe {

// The lowest lane whose `end` is above `x`. The lanes' ends ascend.
MOE_FN u32 first_lane_above(u32 end, u32 x) {
  u32 lane = 0;
#pragma unroll
  for (u32 step = 16; step > 0; step /= 2)
    lane += shuffle(end, static_cast<int>(lane + step - 1), 32) <= x ? step : 0;
  return lane;
}

// 0 past the last expert.
template <class S> MOE_FN u32 blocks_of_expert(Cursors cursors, u32 expert, u32 line) {
  if (expert >= S::kExperts)
    return 0;
  const u32 count = cursors.end[expert] - (expert == 0 ? 0 : cursors.end[expert - 1]);
  return BlockTables<S>::block_of(count + BlockTables<S>::block_size(line) - 1, line);
}

// A padder's warp takes a run of 32 experts in one line, and adds up the earlier runs' blocks for itself. Its lanes
// then take a block each, so that a crowded expert holds nobody up. Spare warps share a run's blocks. Called by: every
// thread of the grid. Shared memory: reads `cursors.end`. Barriers: none.
template <class S> MOE_FN void list_blocks(Cursors cursors, BlockTables<S> tables) {
  using Warp = Layout<32, 32, 1, 1>;
  constexpr u32 kRuns = kCeilDiv<S::kExperts, 32>;
  constexpr u32 kJobs = kRuns * BlockTables<S>::kLines;
  constexpr u32 kWarps = S::kPadders * S::kWarps;
  constexpr u32 kShares = kWarps > kJobs ? kWarps / kJobs : 1;
#pragma unroll 1
  for (u32 item = S::grid_thread() / 32; item < kJobs * kShares && block_index() >= S::tiles(); item += kWarps) {
    const u32 line = item % tables.kLines;
    const u32 run = item / tables.kLines % kRuns;
    const u32 share = item / kJobs;
    u32 earlier = 0;
    u32 all = 0;
#pragma unroll 4
    for (u32 other = 0; other < kRuns; ++other) {
      const u32 blocks = blocks_of_expert<S>(cursors, other * 32 + Warp::lane(), line);
      earlier += other < run ? blocks : 0;
      all += blocks;
    }
    const u32 first = warp_sum(earlier);
    const u32 total = warp_sum(all);
    const u32 expert = run * 32 + Warp::lane();
    const u32 own = blocks_of_expert<S>(cursors, expert, line);
    const u32 end = running_sum<Warp>(own);

    if (share == 0 && expert < S::kExperts)
      tables.offsets(line)[expert] = static_cast<i32>(first + end - own);
    if (share == 0 && expert == 0)
      tables.offsets(line)[S::kExperts] = static_cast<i32>(total);
    const u32 in_run = shuffle(end, 31, 32);
#pragma unroll 1
    for (u32 start = share * 32; start < in_run; start += kShares * 32) {
      const u32 block = start + Warp::lane();
      const u32 owner = first_lane_above(end, block);
      const u32 owners_first = shuffle(end - own, static_cast<int>(owner), 32);
      if (block < in_run)
        tables.map(line)[first + block] = tables.entry(block - owners_first, run * 32 + owner);
    }
#pragma unroll 1
    for (u32 unused = total + share * kRuns * 32 + expert; unused < tables.map_length; unused += kShares * kRuns * 32)
      tables.map(line)[unused] = -1;
  }
}

} // namespace moe
