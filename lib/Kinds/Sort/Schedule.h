// How a sort spreads its work. Each block places one tile of the slots, and needs every expert's count before that
// tile.
#pragma once

#include "Kernel/Launch.h"
#include "Kinds/Sort/Spec.h"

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
  bool late = false;    // so that the next kernel's waiting blocks do not crowd a few multiprocessors
  int few_rows = 0;     // up to this many rows, one block sorts by comparing
  bool fused = false;   // and is the router's; else it is the last of a launch that the gate is fused into, if any

  [[nodiscard]] int few_warps(const SortSpec &spec) const { return ceil_div(few_rows * spec.top_k, kWarpSize); }

  // Its names are such as "sort-threads256-tiles64-late-few16" or "sort-threads256-tiles64-recount-fused4".
  static const Space &space();
  auto knobs() { return std::tie(threads, tiles, recount, late, few_rows, fused); }
};

// Its kernels: each tile's counts, into a table in the workspace; the sort by that table, unless it recounts; and the
// sort of a few rows in one block.
inline constexpr std::string_view kCountTask = "count";
inline constexpr std::string_view kSortTask = "sort";
inline constexpr std::string_view kSortFewTask = "sort_few";

// The blocks after the tiles' own, which only pad.
int padding_blocks(const SortSpec &spec, int threads);
// An upper bound on what the templates add to a router's.
int fused_shared_bytes(const SortSpec &spec, const SortSchedule &schedule);
// Whether it can be fused is up to the router.
const char *sort_objection(const SortSpec &spec, const SortSchedule &schedule);

} // namespace moegen
