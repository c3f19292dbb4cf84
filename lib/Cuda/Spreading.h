// Under PDL, blocks start while the previous kernel still holds most multiprocessors, and pile onto the few that are
// free. Shared memory that a launch asks for, and never uses, keeps each multiprocessor to its share of them.
#pragma once

#include <algorithm>
#include <cstdint>

namespace moegen::cuda {

struct Spreading {
  // A grid of up to a warp for each multiprocessor loses little by piling up. Padded, it could have to wait for another
  // stream's kernel to make room.
  static constexpr int kFewestThreads = 32;
  // A share of more threads than this fills much of a multiprocessor anyway, and the padding only shrinks its L1 cache.
  static constexpr int kMostThreads = 512;
  static constexpr int kGrain = 128; // of shared memory

  int multiprocessors = 0;
  int capacity = 0;    // one multiprocessor's shared memory, in bytes
  int block_bytes = 0; // what a block takes of that anyway

  // The least that keeps one block too many out.
  [[nodiscard]] int padding_for_share(int blocks) const {
    return std::max((capacity / (blocks + 1) / kGrain + 1) * kGrain - block_bytes, 0);
  }

  // The blocks for each multiprocessor, or 0 if spreading does not pay. The grid is made up to that many for all, or
  // the next kernel's blocks would pile onto those that are left free.
  [[nodiscard]] int share(std::int64_t blocks, int threads) const {
    const std::int64_t each = (blocks + multiprocessors - 1) / multiprocessors;
    const bool pays =
        blocks * threads > std::int64_t{kFewestThreads} * multiprocessors && each * threads <= kMostThreads;
    return pays ? static_cast<int>(each) : 0;
  }
};

} // namespace moegen::cuda
