#include "Tuning/SearchSpace.h"

#include <algorithm>

#include "Spec/Launches.h"
#include "Spec/Meaning.h"

namespace moegen {
namespace {

// Narrower loads cost instructions, and only pay where they waste fewer slots.
bool has_needlessly_narrow_loads(const RouterSpec &spec, const RouteSchedule &schedule) {
  RouteSchedule wider = schedule;
  wider.vector *= 2;
  return schedule.vector < 4 && objection(spec, wider) == nullptr &&
         wider.slots(spec.experts) == schedule.slots(spec.experts);
}

bool is_plausible(const RouterSpec &spec, const RouteSchedule &schedule, std::int64_t rows) {
  const bool scans = runs_top_k(spec) && schedule.family == Family::Lanes && schedule.buckets == 0;
  const bool many_blocks = rows / schedule.rows_per_block > 2048;
  if (has_needlessly_narrow_loads(spec, schedule) || (scans && spec.experts * spec.top_k > 256))
    return false;
  if (schedule.threads() > 256 || (schedule.threads() == kWarpSize && (many_blocks || schedule.buckets > 0)))
    return false;
  return rows >= 128 || (schedule.trigger == Trigger::First && schedule.threads() <= 128);
}

} // namespace

std::vector<Schedule> search_space(const AnySpec &spec, std::int64_t rows, Part part, const Schedule &usual,
                                   const Schedule &in_use) {
  // Past these, the order of promise is trusted. A router alone has no such limit.
  const std::size_t most = part != Part::Route ? 48 : 16;
  const bool limited = part != Part::Route || parts_of(spec).size() > 1;
  std::vector<Schedule> schedules;
  std::vector<std::vector<Launch>> tried;
  const auto add = [&](const Schedule &schedule) {
    if (std::vector<Launch> launches = launches_of(spec, schedule, rows); std::ranges::count(tried, launches) == 0) {
      schedules.push_back(schedule);
      tried.push_back(std::move(launches));
    }
  };
  add(usual);
  add(in_use);
  for (const Schedule &schedule : variations(spec, usual, part, rows))
    if ((!limited || schedules.size() < most) &&
        (part != Part::Route || is_plausible(std::get<RouterSpec>(spec), schedule.route.value(), rows)))
      add(schedule);
  return schedules;
}

} // namespace moegen
