// How a routing kernel spreads its work.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "Spec/ScheduleWords.h"
#include "moegen/spec.h"

namespace moegen {

enum class Family : std::uint8_t {
  Warp,  // a warp for each row, in K rounds of warp-wide reduction: the least latency
  Lanes, // 1 to 32 lanes for each row: the fewest instructions
};

// When the next kernel may launch. An early launch hides its latency, but its blocks are then placed while ours still
// hold the GPU, and may pile up on a few multiprocessors.
enum class Trigger : std::uint8_t { First, AfterSelection };

struct RouteSchedule {
  Family family = Family::Warp;
  int lanes = kWarpSize;
  int rows_per_block = 1;
  int vector = 1;  // experts a lane loads at once
  int buckets = 0; // Lanes only: how many maxima set the filter's threshold; 0 scans the row K times instead
  Trigger trigger = Trigger::First;

  [[nodiscard]] int threads() const { return lanes * rows_per_block; }
  // How many of a row's `experts` a lane holds, padding included.
  [[nodiscard]] int slots(int experts) const { return (experts + lanes * vector - 1) / (lanes * vector) * vector; }

  // Such as "warp-rows4-vec4" or "lanes8-rows16-vec4-filter32".
  [[nodiscard]] std::string name() const;
  static std::optional<RouteSchedule> parse(std::string_view name);

  auto operator<=>(const RouteSchedule &) const = default;
};

// Why this spec cannot run under this schedule, or null. The kernel has other uses for `reserved_bytes` of shared
// memory.
const char *objection(const RouterSpec &spec, const RouteSchedule &schedule, int reserved_bytes = 0);

// The legal ones.
std::vector<RouteSchedule> route_schedules(const RouterSpec &spec);

} // namespace moegen
