#include "Common/Scenarios.h"

#include "Common/KindCases.h"
#include "Kinds/Registry.h"
#include "Support/Parallel.h"

namespace moegen::test {

Samples ordinary_and_hard(const Spec &spec, std::int64_t rows, std::uint64_t seed) {
  return {{"ordinary rows", sample_inputs(spec, rows, Sample::Ordinary, seed)}, only_hard(spec, rows, seed).front()};
}

Samples only_hard(const Spec &spec, std::int64_t rows, std::uint64_t seed) {
  return {{"hard rows", sample_inputs(spec, rows, Sample::Hard, seed)}};
}

Spec Scenario::spec() const { return spec_from_json(parse_json(json)); }

std::vector<Schedule> Scenario::chosen_schedules(const Target &target) const {
  std::vector<Schedule> chosen = pick == nullptr ? std::vector<Schedule>() : pick(spec(), seed);
  // One that takes a cluster is left out before sm_90.
  for (const char *text : schedules)
    if (const Schedule schedule = parse_legal_schedule(spec(), text); !objection(spec(), schedule, target))
      chosen.push_back(schedule);
  return chosen;
}

std::vector<Trial> Scenario::trials(const Device &device) const {
  std::vector<std::pair<std::string, PerBucket<Schedule>>> choices;
  for (const Schedule &schedule : chosen_schedules(device.target()))
    choices.emplace_back(schedule.name(), in_every_bucket(schedule));
  if (choices.empty())
    choices.emplace_back("the heuristic's schedules", heuristic_schedules(spec(), device.target()));

  std::vector<std::int64_t> used_rows = {0, kHugeStrideRows};
  used_rows.insert(used_rows.end(), rows.begin(), rows.end());
  used_rows.insert(used_rows.end(), gpu_rows.begin(), gpu_rows.end());
  std::vector<std::optional<Plan>> plans(choices.size());
  parallel_for(plans.size(), [&](std::size_t i) {
    // Other kernels for other row counts would take long to compile.
    const bool switches = !spec()->switching_rows(choices[i].second.front()).empty();
    plans[i].emplace(spec(), device, choices[i].second, switches ? used_rows : std::vector<std::int64_t>());
  });

  std::vector<Trial> all;
  all.reserve(plans.size());
  for (std::size_t i = 0; i < plans.size(); ++i)
    all.push_back({choices[i].first, choices[i].second, plans[i].value()});
  return all;
}

std::vector<Scenario> small_scenarios() {
  std::vector<Scenario> some;
  for (const KindCases &cases : kind_cases())
    for (const Scenario &scenario : cases.small)
      if (!scenario.schedules.empty())
        some.push_back(scenario);
  return some;
}

std::vector<Scenario> all_scenarios() {
  std::vector<Scenario> all;
  for (const KindCases &cases : kind_cases())
    std::ranges::move(cases.scenarios(), std::back_inserter(all));
  return all;
}

std::vector<std::int64_t> edge_rows(std::vector<std::int64_t> others) {
  for (std::size_t bucket = 1; bucket < kBuckets.size(); ++bucket)
    others.insert(others.end(), {fewest_rows(bucket) - 1, fewest_rows(bucket)});
  return others;
}

} // namespace moegen::test
