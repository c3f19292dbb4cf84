#include "Spec/RouteHeuristic.h"

#include <algorithm>
#include <cmath>

#include "Spec/Meaning.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

// Outweighs every finer consideration.
constexpr double kWrongMethod = 100;

// A lane or two can scan so few keys sooner than a warp can exchange them.
bool is_tiny(const RouterSpec &spec) { return spec.experts * spec.top_k <= 32; }

// The rounds of a warp have the least latency, but take the most instructions.
bool suits_warp(const RouterSpec &spec, std::int64_t rows) {
  return runs_top_k(spec) && !is_tiny(spec) &&
         (rows < 1024 || (spec.top_k <= 12 && rows <= 4096 && rows * spec.top_k <= 32768));
}

double lanes_penalty(const RouterSpec &spec, const RouteSchedule &schedule, std::int64_t rows) {
  if (!runs_top_k(spec)) // a lane for each column, or a warp for a softmax over the row
    return doublings(schedule.lanes, spec.score == kSoftmax ? kWarpSize : spec.top_k);
  if (schedule.buckets == 0)
    return is_tiny(spec) ? doublings(schedule.lanes, 1) : kWrongMethod / 2;
  // Fewer lanes a row mean fewer instructions, until too few warps are left to fill the GPU. Below 8, a load no
  // longer covers a whole cache line.
  const double slots = schedule.slots(spec.experts);
  return doublings(slots, rows >= 16384 ? 28 : 16) + doublings(std::min(schedule.lanes, 8), 8) +
         0.2 * doublings(schedule.buckets, 3 * spec.top_k) + (is_tiny(spec) ? kWrongMethod : 0);
}

int usual_threads(const RouteSchedule &schedule, std::int64_t rows) {
  if (schedule.family == Family::Lanes)
    return 128;
  // Lone warps spread best over an idle GPU, but many small blocks are bound by their launches.
  return rows < 1024 ? kWarpSize : 256;
}

// How far a schedule is from the ideal for this many rows. Only the order matters.
double penalty(const RouterSpec &spec, const RouteSchedule &schedule, std::int64_t rows) {
  const bool is_warp = schedule.family == Family::Warp;
  const double places = schedule.slots(spec.experts) * schedule.lanes;
  const double block = spec.count_load && rows >= 1024 ? 2 * doublings(schedule.threads(), 256) // fewer to flush
                                                       : doublings(schedule.threads(), usual_threads(schedule, rows));
  const Trigger trigger = rows < 1024 || is_tiny(spec) ? Trigger::First : Trigger::AfterSelection;
  return (is_warp == suits_warp(spec, rows) ? 0 : kWrongMethod) + (is_warp ? 0 : lanes_penalty(spec, schedule, rows)) +
         4 * (1 - spec.experts / places) + 0.3 * doublings(schedule.vector, 4) + 0.2 * block +
         (schedule.trigger == trigger ? 0 : 0.5);
}

std::vector<RouteSchedule> some_route_schedules(const RouterSpec &spec) {
  std::vector<RouteSchedule> legal = route_schedules(spec);
  if (legal.empty())
    fail(ErrorKind::Internal, "no schedule is legal for this spec");
  return legal;
}

} // namespace

PerBucket<RouteSchedule> heuristic_routes(const RouterSpec &spec) {
  const std::vector<RouteSchedule> legal = some_route_schedules(spec);
  PerBucket<RouteSchedule> chosen;
  for (std::size_t bucket = 0; bucket < kBuckets.size(); ++bucket)
    chosen[bucket] = std::ranges::min(legal, {}, [&](const RouteSchedule &schedule) {
      return std::pair(penalty(spec, schedule, kBuckets[bucket].typical_rows), schedule);
    });
  return chosen;
}

std::vector<RouteSchedule> routes_by_promise(const RouterSpec &spec, std::int64_t rows) {
  const std::int64_t typical = kBuckets[bucket_of(rows)].typical_rows;
  return by_penalty(some_route_schedules(spec),
                    [&](const RouteSchedule &schedule) { return penalty(spec, schedule, typical); });
}

} // namespace moegen
