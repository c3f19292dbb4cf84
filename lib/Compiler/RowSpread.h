// How a kernel that is written for one row spreads its rows over lanes. No MLIR type appears here.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace moegen {

// What the templates of a row can take: a key has 12 spare bits for its expert, and 64 clamped scores have a finite
// sum.
inline constexpr int kMostRowExperts = 4096;
inline constexpr int kMostRowWinners = 64;

// How the best keys are found. Each has its templates/route/top_k_*.cuh.
enum class RowMethod : std::uint8_t { Warp, Scan, Filter, Rank, Thread };
inline constexpr auto kRowMethods = std::to_array<std::string_view>({"warp", "scan", "filter", "rank", "thread"});

// Whether the rank method can judge groups in its lanes' registers, when each lane holds `run` neighbouring experts.
constexpr bool groups_are_lanes(int group_size, int group_top, int run) {
  const int lanes = group_size / run;
  return group_size % run == 0 && group_top <= 2 && (lanes == 1 || lanes == 2 || lanes == 4 || lanes == 8);
}

struct RowSpread {
  RowMethod method = RowMethod::Warp;
  int lanes = 32; // a row
  int rows_per_block = 1;
  int vector = 1;            // experts that a lane loads at once
  int buckets = 0;           // whose maxima set the filter's threshold
  bool late_trigger = false; // the PDL trigger follows the selection
};

} // namespace moegen
