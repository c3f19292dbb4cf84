// The room that each expert leaves in its last block.
#pragma once

#include "sort/blocking.cuh"
#include "sort/scan.cuh"

namespace moe {

// Blocks cannot wait for each other, so the padders write only where no slot goes.
template <class S> MOE_FN void pad_last_blocks(Cursors cursors, Blocking blocks, i32 *target, i32 padding) {
  constexpr int kTeam = 8; // lanes for an expert
#pragma unroll 1
  for (u32 item = S::grid_thread(); item < S::kExperts * kTeam && block_index() >= S::tiles();
       item += S::kPadders * S::kThreads) {
    const auto end = static_cast<u32>(cursors.end[item / kTeam]);
#pragma unroll 1
    for (u32 position = end + item % kTeam; position < blocks.padded(end); position += kTeam)
      target[position] = padding;
  }
}

} // namespace moe
