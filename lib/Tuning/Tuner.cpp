#include "Tuning/Tuner.h"

#include <algorithm>

#include "Runtime/Choice.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Tuning/GpuTrials.h"
#include "Tuning/SearchSpace.h"

namespace moegen {
namespace {

std::string summary(const Outcome &outcome) {
  const Candidate &winner = outcome.winner();
  const auto timed = std::ranges::count_if(outcome.candidates, [](const Candidate &c) { return !c.samples.empty(); });
  return cat(counted(outcome.rows, "row"), ": ", winner.schedule.name(), ", ",
             decimals(winner.microseconds().value(), 2), " us (", winner.why, "; ", timed, " of ",
             outcome.candidates.size(), " timed)");
}

void warn_of_wrong_candidates(const Outcome &outcome) {
  for (const Candidate &candidate : outcome.candidates)
    if (candidate.fate == Fate::Wrong)
      warn_once("wrong " + candidate.schedule.name(),
                cat(candidate.schedule.name(), " was rejected, and is a bug in moe-gen: ", candidate.why));
}

// One part at a time, each starting from the winner so far.
std::vector<Candidate> search(Trials &trials, const Spec &spec, std::int64_t rows, const Schedule &in_use,
                              double deadline, const Target &target) {
  Schedule best = heuristic_schedules(spec, target)[bucket_of(rows)];
  std::vector<Candidate> all;
  for (const Space *space : spec->spaces()) {
    if (spec->most_timed(*space, rows) == 0)
      continue;
    if (!all.empty() && trials.seconds() >= deadline)
      break;
    const std::vector<Schedule> schedules = search_space(spec, rows, *space, best, all.empty() ? in_use : best, target);
    for (const Candidate &candidate : hold_contest(trials, schedules, deadline)) {
      if (const auto earlier = std::ranges::find(all, candidate.schedule, &Candidate::schedule); earlier != all.end())
        *earlier = candidate;
      else
        all.push_back(candidate);
      if (candidate.fate == Fate::Won)
        best = candidate.schedule;
    }
  }
  return all;
}

Record record_of(const Spec &spec, const cuda::GpuModel &gpu, const Outcome &outcome) {
  return {gpu, spec->of_kernels(), outcome.rows, outcome.winner().schedule.name(),
          outcome.winner().microseconds().value()};
}

} // namespace

std::vector<std::int64_t> rows_to_tune(const Spec &spec, std::vector<std::int64_t> given) {
  if (given.empty())
    return typical_rows(spec);
  std::ranges::sort(given);
  if (given.front() < 1)
    refuse("rows must be at least 1, not ", given.front());
  spec->signature().check_rows(given.back());
  given.erase(std::ranges::unique(given).begin(), given.end());
  if (const auto twin = std::ranges::adjacent_find(given, {}, bucket_of); twin != given.end())
    refuse("rows ", twin[0], " and ", twin[1], " share one schedule, which serves ", fewest_rows(bucket_of(*twin)),
           " to ", kBuckets[bucket_of(*twin)].most_rows, " rows; give the one that matters more");
  return given;
}

void check_tune_options(const Spec &spec, const TuneOptions &options) {
  rows_to_tune(spec, options.rows);
  if (const double budget = options.budget_seconds.value_or(1); std::isnan(budget) || budget <= 0)
    refuse("the budget must be above 0 seconds, not ", budget);
}

std::vector<Outcome> tune_spec(const Spec &spec, const Gpu &gpu, const TuneOptions &options) {
  const std::vector<std::int64_t> row_counts = rows_to_tune(spec, options.rows);
  const RecordStore records;
  records.require_writable();
  const PerBucket<Schedule> in_use = Chooser(spec).schedules(gpu.model());
  GpuTrials trials(spec, gpu);
  const double end = trials.seconds() + options.budget_seconds.value_or(HUGE_VAL);

  std::vector<Outcome> outcomes;
  for (const std::int64_t rows : row_counts) {
    const double now = trials.seconds();
    if (now >= end && !outcomes.empty()) {
      if (options.progress)
        options.progress(cat("the budget is spent; ", counted(rows, "row"), " and more were not tuned"));
      break;
    }
    trials.set_scenes(scenes_to_tune(spec, rows));
    const double deadline = now + (end - now) / static_cast<double>(row_counts.size() - outcomes.size());
    outcomes.push_back(
        {rows, trials.time_floor(), search(trials, spec, rows, in_use[bucket_of(rows)], deadline, gpu.target())});
    const Outcome &outcome = outcomes.back();
    records.save(record_of(spec, gpu.model(), outcome));
    for (const Cubin *cubin : trials.cubins_of(outcome.winner().schedule))
      CubinCache().store(*cubin);
    warn_of_wrong_candidates(outcome);
    if (options.progress)
      options.progress(summary(outcome));
  }
  return outcomes;
}

} // namespace moegen
