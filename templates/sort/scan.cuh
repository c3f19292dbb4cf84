// From the experts' counts to where their slots go.
#pragma once

#include "core/running_sum.cuh"
#include "sort/count.cuh"

namespace moe {

struct NoPadding {
  static MOE_FN u32 padded(u32 count) { return count; }
};

// Positions in the output. They take the counts' place in shared memory.
struct Cursors {
  i32 *next;      // for each expert: where this block's next slot goes
  const i32 *end; // and where its last slot of all ends
  u32 total;
};

// Called by: every thread of a block, once.
// Shared memory: a word for each warp; it overwrites `counts` with the cursors.
// Barriers: two of the block, the second at its end.
template <class S, class Padding = NoPadding> MOE_FN Cursors scan_counts(Counts<S> *counts, Padding padding = {}) {
  using Warp = Layout<32, 32, 1, 1>;
  constexpr int kEach = Counts<S>::kEach;
  __shared__ u32 warp_totals[S::kWarps];
  const u32 warp = thread_index() / 32;
  i32 *before = counts->before + thread_index() * kEach;
  i32 *rest = counts->rest + thread_index() * kEach;

  u32 earlier[kEach];
  u32 all[kEach];
  u32 mine = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    earlier[i] = before[i];
    all[i] = before[i] + rest[i];
    mine += padding.padded(all[i]);
  }
  const u32 up_to_mine = running_sum<Warp>(mine);
  if (Warp::lane() == 31)
    warp_totals[warp] = up_to_mine;
  sync_block();

  const u32 of_a_warp = warp_totals[Warp::lane() % S::kWarps];
  u32 start = warp_sum(Warp::lane() < warp ? of_a_warp : 0) + up_to_mine - mine;
  const u32 total = warp_sum(Warp::lane() < S::kWarps ? of_a_warp : 0);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    before[i] = static_cast<i32>(start + earlier[i]);
    rest[i] = static_cast<i32>(start + all[i]);
    start += padding.padded(all[i]);
  }
  sync_block();
  return {counts->before, counts->rest, total};
}

} // namespace moe
