// How a routing kernel spreads its work.
#pragma once

#include "Kernel/Launch.h"
#include "Kinds/Router/Spec.h"

namespace moegen {

enum class Family : std::uint8_t {
  Warp,   // a warp for each row, in K rounds of warp-wide reduction: the least latency
  Lanes,  // 1 to 32 lanes for each row: the fewest instructions
  Rank,   // a warp for each row, in a few heats that take no longer for ties
  Thread, // a thread for each row, which filters two logits an instruction
};

// When the next kernel may launch. An early launch hides its latency, but its waiting blocks take room from ours.
enum class Trigger : std::uint8_t { First, AfterSelection };

struct RouteSchedule {
  Family family = Family::Warp;
  int lanes = kWarpSize;
  int rows_per_block = 1;
  int vector = 1;  // experts a lane loads at once; Rank and Thread have no choice, and leave it at 1
  int buckets = 0; // Lanes only: how many maxima set the filter's threshold; 0 scans the row K times instead
  Trigger trigger = Trigger::First;

  [[nodiscard]] int threads() const { return lanes * rows_per_block; }
  // How many of a row's `experts` a lane holds, padding included.
  [[nodiscard]] int slots(int experts) const;
  // How many of those are neighbours.
  [[nodiscard]] int width(int experts) const { return family == Family::Rank ? slots(experts) : vector; }

  // Its names are such as "rank-rows4", "thread-rows64", "warp-rows4-vec4" or "lanes8-rows16-vec4-filter32".
  static const Space &space();
  auto knobs() { return std::tie(family, lanes, rows_per_block, vector, buckets, trigger); }
};

// An upper bound on what the templates declare.
int route_shared_bytes(const RouterSpec &spec, const RouteSchedule &schedule);

// Why this spec cannot run under this schedule, or null. The kernel has other uses for `reserved_bytes` of shared
// memory.
const char *route_objection(const RouterSpec &spec, const RouteSchedule &schedule, int reserved_bytes = 0);

// `whole` also has the parts of a gate whose logits it takes, and of a sort that shares the launch.
Launch route_launch(const RouterSpec &spec, const Schedule &whole);

} // namespace moegen
