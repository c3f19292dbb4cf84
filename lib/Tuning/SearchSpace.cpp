#include "Tuning/SearchSpace.h"

#include <algorithm>

#include "Spec/Heuristic.h"
#include "Spec/Meaning.h"

namespace moegen {
namespace {

// Narrower loads cost instructions, and only pay where they waste fewer slots.
bool has_needlessly_narrow_loads(const RouterSpec &spec, const Schedule &schedule) {
  Schedule wider = schedule;
  wider.vector *= 2;
  return schedule.vector < 4 && !objection(spec, wider) && wider.slots(spec.experts) == schedule.slots(spec.experts);
}

bool is_plausible(const RouterSpec &spec, const Schedule &schedule, std::int64_t rows) {
  const bool scans = runs_top_k(spec) && schedule.family == Family::Lanes && schedule.buckets == 0;
  const bool many_blocks = rows / schedule.rows_per_block > 2048;
  if (has_needlessly_narrow_loads(spec, schedule) || (scans && spec.experts * spec.top_k > 256))
    return false;
  if (schedule.threads() > 256 || (schedule.threads() == kWarpSize && (many_blocks || schedule.buckets > 0)))
    return false;
  return rows >= 128 || (schedule.trigger == Trigger::First && schedule.threads() <= 128);
}

} // namespace

std::vector<Schedule> search_space(const RouterSpec &spec, std::int64_t rows, const Schedule &in_use) {
  std::vector<Schedule> schedules = by_promise(spec, rows);
  const auto dropped = std::remove_if(schedules.begin() + 1, schedules.end(), [&](const Schedule &schedule) {
    return schedule == in_use || !is_plausible(spec, schedule, rows);
  });
  schedules.erase(dropped, schedules.end());
  if (schedules.front() != in_use)
    schedules.insert(schedules.begin() + 1, in_use);
  return schedules;
}

} // namespace moegen
