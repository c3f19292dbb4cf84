#include "Tuning/SearchSpace.h"

#include <algorithm>

#include "Kernel/Launch.h"

namespace moegen {

std::vector<Schedule> search_space(const Spec &spec, std::int64_t rows, const Space &space, const Schedule &usual,
                                   const Schedule &in_use, const Target &target) {
  std::vector<Schedule> schedules;
  std::vector<std::vector<Launch>> tried;
  const auto add = [&](const Schedule &schedule) {
    if (std::vector<Launch> launches = launches_of(spec, schedule, rows, target);
        std::ranges::count(tried, launches) == 0) {
      schedules.push_back(schedule);
      tried.push_back(std::move(launches));
    }
  };
  add(usual);
  add(in_use);
  for (const Schedule &schedule : variations(spec, usual, space, rows, target))
    if (schedules.size() < spec->most_timed(space, rows) && spec->is_worth_timing(*schedule.find(space), rows))
      add(schedule);
  return schedules;
}

} // namespace moegen
