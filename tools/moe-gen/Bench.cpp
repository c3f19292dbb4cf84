#include "Command.h"
#include "Options.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Files.h"
#include "Tuning/GpuTrials.h"
#include "Tuning/Report.h"

namespace moegen::tool {
namespace {

// Every output is checked before it is timed.
std::vector<Candidate> time_schedules(Trials &trials, const std::vector<Schedule> &schedules) {
  const std::vector<Build> builds = trials.build(schedules);
  std::vector<Candidate> timed;
  for (std::size_t i = 0; i < schedules.size(); ++i) {
    if (const auto fault = builds[i].failure ? builds[i].failure : trials.find_fault(schedules[i]))
      throw CheckFailed(cat(schedules[i].name(), " does not work: ", *fault));
    timed.push_back({.schedule = schedules[i],
                     .build = builds[i],
                     .samples = trials.sample({&schedules[i], 1}, Workbench::kReplays).front()});
  }
  rank_by_time(timed);
  return timed;
}

class Bench {
public:
  explicit Bench(CLI::App &app) : spec_(app) {
    add_row_counts(app, rows_, "Row counts to time");
    CLI::Option *schedules =
        app.add_option("--schedule", schedules_, "Time these schedules (default: those that launches use)")
            ->delimiter(',');
    add_report_option(app, report_file_);
    app.add_flag("--floor-only", floor_only_, "Time only the floor")->excludes(schedules, app.get_option("--report"));
    add_json_flag(app, json_);
  }

  void run() const {
    const ReservedOutputs reserved = reserve_outputs({{"--report", report_file_}});
    const Spec spec = spec_.spec();
    const std::vector<Schedule> named = named_schedules(spec, schedules_);
    const Gpu gpu(0);
    GpuTrials trials(spec, gpu);

    std::vector<Outcome> outcomes;
    for (const std::int64_t rows : rows_.empty() ? typical_rows(spec) : rows_) {
      spec->signature().check_rows(rows);
      trials.set_scenes(std::array{Scene{rows}});
      Outcome &outcome = outcomes.emplace_back(Outcome{rows, trials.time_floor(), {}});
      if (!floor_only_)
        outcome.candidates = time_schedules(
            trials, named.empty() ? std::vector{schedule_for(spec, gpu.model(), std::nullopt, rows)} : named);
    }
    const std::string &device = gpu.model().name;
    const Json results = to_json(outcomes);
    print(json_ ? to_text({{"device", device}, {"results", results}}) : device + '\n' + as_table(results));
    if (report_file_)
      write_file(*report_file_, html_report({device, {{spec, outcomes}}}));
  }

private:
  static Json to_json(const std::vector<Outcome> &outcomes) {
    Json results = Json::array();
    for (const Outcome &outcome : outcomes) {
      Json result = {{"rows", outcome.rows}, {"floor_us", outcome.floor_microseconds}};
      if (outcome.candidates.empty())
        results.push_back(result);
      for (const Candidate &candidate : outcome.candidates) {
        result.update({{"schedule", candidate.schedule.name()}, {"us", median(candidate.samples)}});
        results.push_back(result);
      }
    }
    return results;
  }

  [[nodiscard]] std::string as_table(const Json &results) const {
    std::vector<std::vector<std::string>> lines = {{"rows", "floor us"}};
    if (!floor_only_)
      lines[0].insert(lines[0].end(), {"us", "over floor", "schedule"});
    for (const Json &result : results) {
      const double floor = result["floor_us"];
      std::vector<std::string> &line = lines.emplace_back(std::vector{result["rows"].dump(), decimals(floor, 2)});
      if (const double time = result.value("us", 0.0); !floor_only_)
        line.insert(line.end(), {decimals(time, 2), decimals(time / floor, 2), result["schedule"]});
    }
    return table(lines);
  }

  SpecOptions spec_;
  std::vector<std::int64_t> rows_;
  std::optional<std::string> report_file_;
  std::vector<std::string> schedules_;
  bool floor_only_ = false;
  bool json_ = false;
};

} // namespace

void add_bench(CLI::App &app) {
  add_command<Bench>(app, "bench",
                     "Time a spec's kernels in CUDA graphs, beside a kernel that only moves the same bytes",
                     "moe-gen bench --model deepseek-v3 --constant-tables --rows 1,128,16384");
}

} // namespace moegen::tool
