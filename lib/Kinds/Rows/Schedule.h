// How the kinds that pass over whole rows spread one over threads. A row that is too long for one block takes several.
#pragma once

#include <algorithm>

#include "Kernel/Launch.h"
#include "moegen/rows.h"

namespace moegen {

// With these, no grid is too large.
inline constexpr int kWidestRow = 32768;
inline constexpr std::int64_t kMostTokens = 1 << 22;
// A router's columns: its winners, and its shared experts.
inline constexpr int kMostSlotsOfRow = 2 * kMostTopK;

// What a schedule must know of a kernel's work on one row.
struct RowWork {
  int width = 0;
  DType dtype = DType::BF16;
  Quantize quantize = Quantize::None;
  bool has_norm = false;
  int rows_read = 1;  // for each one that is written
  int slots = 1;      // its rows in expert order
  bool packs = false; // a block may take several narrow rows
};

struct RowSchedule {
  int threads = 128; // at most, in a block
  int vector = 8;    // neighbouring columns that a thread takes together
  int unroll = 1;    // vectors of a thread
  bool spread = false;
  bool late = false; // the next kernel may launch only after this one's wait

  // Its names are such as "row-threads128-vec8-unroll1-spread".
  static const Space &space();
  auto knobs() { return std::tie(threads, vector, unroll, spread, late); }

  [[nodiscard]] int warps(int width) const { return ceil_div(width, kWarpSize * vector * unroll); }
  // The blocks that share a row, and the threads that each of them needs.
  [[nodiscard]] int parts(int width) const { return ceil_div(warps(width) * kWarpSize, threads); }
  [[nodiscard]] int block_threads(int width) const { return ceil_div(warps(width), parts(width)) * kWarpSize; }
  [[nodiscard]] int rows_in_block(const RowWork &work) const {
    return work.packs ? std::max(threads / (warps(work.width) * kWarpSize), 1) : 1;
  }
};

// Refuses a width that no RowSchedule takes.
void check_row_width(std::string_view field, int width);

const char *row_objection(const RowWork &work, const Schedule &schedule, const Target &target);
double row_penalty(const RowWork &work, const RowSchedule &schedule, std::int64_t rows);
// `launch`, with the threads of its schedule, and the blocks for `rows`.
Launch over_rows(const RowWork &work, Launch launch, const Extent &rows = Extent::rows());

} // namespace moegen
