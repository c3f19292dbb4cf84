// How a sort spreads its work. Each block places one tile of the slots, and needs every expert's count before that
// tile.
#pragma once

#include <compare>
#include <vector>

#include "Spec/AnySpec.h"
#include "Spec/ScheduleWords.h"

namespace moegen {

inline constexpr int kFewestSortThreads = 128;
inline constexpr int kMostSortTiles = 256;
// Recounting is quadratic, so past this many slots the counts go through a table whatever the schedule says.
inline constexpr int kMostRecountedSlots = 1 << 15;
// The one block that sorts a few rows has a thread for each slot.
inline constexpr int kMostFewSlots = 256;

struct SortSchedule {
  int threads = 256;
  int tiles = 64;       // at most
  bool recount = false; // every block counts all the slots itself, which saves a launch
  bool late =
      false; // the next kernel launches after the PDL wait, so that waiting blocks do not crowd a few multiprocessors
  int few_rows = 0;   // up to this many rows, one block sorts by comparing
  bool fused = false; // and is the router's

  [[nodiscard]] int few_warps(const SortSpec &spec) const { return ceil_div(few_rows * spec.top_k, kWarpSize); }

  // Such as "sort-threads256-tiles64-late-few16" or "sort-threads256-tiles64-recount-fused4".
  [[nodiscard]] std::string name() const;
  static std::optional<SortSchedule> parse(std::string_view name);

  auto operator<=>(const SortSchedule &) const = default;
};

// An upper bound on what the templates add to a router's.
int fused_shared_bytes(const SortSpec &spec, const SortSchedule &schedule);

// Whether it can be fused is also up to the router's schedule.
const char *objection(const SortSpec &spec, const SortSchedule &schedule);
// From the likeliest to be the fastest for this many rows. Not all are legal.
std::vector<SortSchedule> sorts_by_promise(const SortSpec &spec, std::int64_t rows);

} // namespace moegen
