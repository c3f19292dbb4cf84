// Which kernels a spec runs under a schedule, and on how many blocks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <set>

#include "Spec/Schedule.h"

namespace moegen {

enum class Task : std::uint8_t {
  Project,      // hidden states to logits
  ProjectParts, // or to their parts, in the workspace
  AddParts,     // which a router with a gate does for itself
  Route,        // and sort, if its spec has a sort
  Count,        // each tile's slots, into a table in the workspace
  Sort,         // by that table, unless it recounts
  SortFew,      // in one block
  Activate,
};

struct Grid {
  std::int64_t items_per_row = 1;
  std::int64_t items_per_block = 1;
  std::int64_t fewest_blocks = 0;
  std::int64_t most_blocks = std::numeric_limits<std::int32_t>::max();
  std::int64_t copies = 1; // of all those blocks, each for another part of the same rows
  std::int64_t extra_blocks = 0;

  [[nodiscard]] constexpr unsigned blocks(std::int64_t rows) const {
    const std::int64_t wanted = (rows * items_per_row + items_per_block - 1) / items_per_block;
    return static_cast<unsigned>(std::clamp(wanted, fewest_blocks, most_blocks) * copies + extra_blocks);
  }

  bool operator==(const Grid &) const = default;
};

// One kernel. It holds no more of the spec and schedule than it needs, so that equal kernels are compiled once.
struct Launch {
  Task task;
  AnySpec spec;
  Schedule schedule;
  int threads;
  Grid grid;

  bool operator==(const Launch &) const = default;
};

// That its kernel can take.
std::int64_t most_rows(const Launch &launch);

// In the order in which they run. `schedule` must be legal for `spec`.
std::vector<Launch> launches_of(const AnySpec &spec, const Schedule &schedule, std::int64_t rows);
// The row counts after which that list changes.
std::set<std::int64_t> switching_rows(const AnySpec &spec, const Schedule &schedule);
// Row counts over which launches_of() gives the same.
struct RowSpan {
  std::int64_t fewest;
  std::int64_t most;
};
// Those that make up a bucket, in ascending order. The first bucket's include 0 rows.
std::vector<RowSpan> spans_of(const AnySpec &spec, const Schedule &schedule, std::size_t bucket);

// Enough for any launch of up to `max_rows` rows, under any schedule.
std::size_t workspace_bytes(const AnySpec &spec, std::int64_t max_rows);

} // namespace moegen
