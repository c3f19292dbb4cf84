#include "Command.h"
#include "Options.h"
#include "Spec/Buckets.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Parallel.h"
#include "Tuning/Workbench.h"

namespace moegen::tool {
namespace {

class Bench {
public:
  explicit Bench(CLI::App &app) : spec_(app) {
    for (const Bucket &bucket : kBuckets)
      rows_.push_back(bucket.typical_rows);
    add_row_counts(app, rows_, "Row counts to time");
    CLI::Option *schedules =
        app.add_option("--schedule", schedules_, "Time these schedules (default: those that launches use)")
            ->delimiter(',');
    app.add_flag("--floor-only", floor_only_, "Time only the floor")->excludes(schedules);
    add_json_flag(app, json_);
  }

  void run() const {
    const RouterSpec spec = spec_.spec();
    std::map<Schedule, std::optional<RouterPlan>> plans;
    for (const std::int64_t rows : rows_)
      for (const Schedule &schedule : schedules_at(spec, rows))
        plans[schedule];
    const Gpu gpu(0);
    parallel_for(plans.size(), [&](std::size_t i) {
      auto &[schedule, plan] = *std::next(plans.begin(), static_cast<std::ptrdiff_t>(i));
      plan.emplace(spec, gpu, schedule);
    });

    Json results = Json::array();
    for (const std::int64_t rows : rows_) {
      Workbench bench(spec, gpu, rows);
      const double floor = bench.time_floor();
      if (floor_only_)
        results.push_back({{"rows", rows}, {"floor_us", floor}});
      for (const Schedule &schedule : schedules_at(spec, rows)) {
        const RouterPlan &plan = plans.at(schedule).value();
        if (const auto fault = bench.find_fault(plan))
          throw CheckFailed(cat(schedule.name(), " is wrong at ", rows, " rows: ", *fault));
        results.push_back(
            {{"rows", rows}, {"floor_us", floor}, {"schedule", schedule.name()}, {"us", bench.time(plan)}});
      }
    }
    const std::string device = gpu.context().name();
    print(json_ ? to_text({{"device", device}, {"results", results}}) : device + '\n' + as_table(results));
  }

private:
  [[nodiscard]] std::vector<Schedule> schedules_at(const RouterSpec &spec, std::int64_t rows) const {
    std::vector<Schedule> schedules;
    schedules.reserve(schedules_.size());
    for (const std::string &name : schedules_)
      schedules.push_back(parse_legal_schedule(spec, name));
    if (schedules.empty() && !floor_only_)
      schedules.push_back(schedule_for(spec, std::nullopt, rows));
    return schedules;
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
  std::vector<std::string> schedules_;
  bool floor_only_ = false;
  bool json_ = false;
};

} // namespace

void add_bench(CLI::App &app) {
  add_command<Bench>(app, "bench", "Time a router in CUDA graphs, beside a kernel that only moves the same bytes",
                     "moe-gen bench --model deepseek-v3 --constant-tables --rows 1,128,16384");
}

} // namespace moegen::tool
