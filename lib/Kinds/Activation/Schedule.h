// How an activation spreads its work. Blocks take turns at the valid rows' vectors, so skipped rows cost no block.
#pragma once

#include "Kernel/Schedule.h"

namespace moegen {

struct ActivationSchedule {
  int threads = 256;
  int vector = 1;    // outputs a thread stores at once
  int unroll = 1;    // vectors a thread has in flight
  int blocks = 4096; // at most

  // Its names are such as "act-threads256-vec8-unroll2-blocks4096".
  static const Space &space();
  auto knobs() { return std::tie(threads, vector, unroll, blocks); }
};

// Beside a RowSchedule, for an activation that goes by rows.
struct GridSchedule {
  int warps = 32768; // at most, roughly

  // Its names are such as "grid-warps32768".
  static const Space &space();
  auto knobs() { return std::tie(warps); }
};

} // namespace moegen
