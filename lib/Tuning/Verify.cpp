#include "Tuning/Verify.h"

#include <algorithm>
#include <set>

#include "Check/ArgumentTensors.h"
#include "Kernel/Launch.h"
#include "Support/Parallel.h"
#include "Support/Text.h"
#include "Tuning/Examiner.h"

namespace moegen {
namespace {

void include(Verdict &total, const Verdict &part, const std::string &what) {
  if (part.fault && !total.fault)
    total.fault = what + ", " + *part.fault;
  total.rows += part.rows;
  total.near_ties += part.near_ties;
  total.weight_error = std::max(total.weight_error, part.weight_error);
}

std::vector<std::int64_t> row_counts_for(const Spec &spec, const std::vector<Schedule> &schedules, std::int64_t rows) {
  std::set<std::int64_t> counts = {std::min(rows, spec->signature().most_rows())};
  for (const Schedule &schedule : schedules)
    for (const std::int64_t edge : spec->switching_rows(schedule))
      if (edge < rows)
        counts.insert(edge);
  return {counts.begin(), counts.end()};
}

} // namespace

std::vector<Verdict> verify_schedules(const Spec &spec, const Device &device, const std::vector<Schedule> &schedules,
                                      std::int64_t rows, std::uint64_t seed) {
  const std::vector<std::int64_t> row_counts = row_counts_for(spec, schedules, rows);
  std::vector<std::optional<Plan>> plans(schedules.size());
  parallel_for(plans.size(), [&](std::size_t i) { plans[i].emplace(spec, device, schedules[i], row_counts); });

  std::vector<Verdict> verdicts(schedules.size());
  for (const std::int64_t count : row_counts) {
    for (const Sample kind : {Sample::Ordinary, Sample::Hard}) {
      Examiner examiner(spec, device, sample_inputs(spec, count, kind, seed), count);
      const std::string what = cat(count, kind == Sample::Hard ? " hard rows" : " ordinary rows");
      const auto examine = [&](std::size_t i) { include(verdicts[i], examiner.examine(plans[i].value()), what); };
      std::size_t done = 0;
      while (done < plans.size() && !examiner.has_met_a_right_plan())
        examine(done++);
      parallel_for(plans.size() - done, [&](std::size_t i) { examine(done + i); });
    }
  }
  return verdicts;
}

} // namespace moegen
