#include "Tuning/Verify.h"

#include "Check/ArgumentTensors.h"
#include "Command.h"
#include "Options.h"
#include "Runtime/Choice.h"
#include "Runtime/Gpu.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen::tool {
namespace {

std::string usable_device() {
  try {
    cuda::model_of(0);
    return "gpu";
  } catch (const Error &error) {
    note(cat("using the emulator, since ", error.what()));
    return "emulator";
  }
}

class Verify {
public:
  explicit Verify(CLI::App &app) : spec_(app) {
    app.add_option("--device", device_, "Where to run (default: the GPU if there is one)")
        ->check(CLI::IsMember({"gpu", "emulator"}));
    add_row_count(app, rows_, "How many random rows, and how many hard ones");
    add_seed(app, seed_, "For the rows");
    app.add_option("--schedule", schedules_, "Check these schedules, or `all` (default: those that launches use)")
        ->delimiter(',');
    add_json_flag(app, json_);
  }

  void run() const {
    const Spec spec = spec_.spec();
    // Before the time goes on compiling.
    const Signature signature = spec->signature();
    check_sample_size(spec, std::min(rows_, signature.most_rows()));
    const std::vector<Schedule> schedules = chosen(spec);
    const std::string device = device_ ? *device_ : usable_device();
    if (device == "emulator" && std::ranges::any_of(signature.arguments(), &Argument::is_cold))
      note("emulating a model's gate takes minutes; a smaller --hidden-size or fewer --rows is quicker");
    const std::vector<Verdict> verdicts =
        verify_schedules(spec, *open_device(device), schedules, rows_, seed_.value_or(0));

    Json results = Json::array();
    std::vector<std::vector<std::string>> lines = {{"schedule", "rows", "near ties", "weight error", "on " + device}};
    for (std::size_t i = 0; i < schedules.size(); ++i) {
      const Verdict &verdict = verdicts[i];
      results.push_back({{"schedule", schedules[i].name()},
                         {"rows", verdict.rows},
                         {"near_ties", verdict.near_ties},
                         {"weight_error", verdict.weight_error},
                         {"fault", verdict.fault ? Json(*verdict.fault) : Json()}});
      lines.push_back({schedules[i].name(), cat(verdict.rows), cat(verdict.near_ties),
                       cat(std::setprecision(2), verdict.weight_error), verdict.fault.value_or("ok")});
    }
    const auto faults = std::ranges::count_if(verdicts, [](const Verdict &v) { return v.fault.has_value(); });
    print(json_ ? to_text({{"device", device}, {"passed", faults == 0}, {"results", results}}) : table(lines));
    if (faults > 0)
      throw CheckFailed(
          cat(faults, " of ", counted(schedules.size(), "schedule"), faults == 1 ? " is" : " are", " wrong"));
  }

private:
  [[nodiscard]] std::vector<Schedule> chosen(const Spec &spec) const {
    if (schedules_ == std::vector<std::string>{"all"})
      return legal_schedules(spec, {target_gpu().arch});
    std::vector<Schedule> schedules = named_schedules(spec, schedules_);
    if (schedules_.empty())
      for (const Schedule &schedule : Chooser(spec).schedules(target_gpu()))
        if (std::ranges::count(schedules, schedule) == 0)
          schedules.push_back(schedule);
    return schedules;
  }

  SpecOptions spec_;
  std::optional<std::string> device_;
  std::int64_t rows_ = 201;
  std::optional<std::uint64_t> seed_;
  std::vector<std::string> schedules_;
  bool json_ = false;
};

} // namespace

void add_verify(CLI::App &app) {
  add_command<Verify>(app, "verify", "Check a spec's kernels against float64, on random and hard rows",
                      "moe-gen verify --model deepseek-v3 --logits-dtype bf16");
}

} // namespace moegen::tool
