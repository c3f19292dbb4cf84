#include "Command.h"
#include "Options.h"
#include "SpecOptions.h"
#include "Support/Text.h"

namespace moegen::tool {
namespace {

class Schedules {
public:
  explicit Schedules(CLI::App &app) : spec_(app) { add_json_flag(app, json_); }

  void run() const {
    std::vector<std::string> names;
    for (const Schedule &schedule : legal_schedules(spec_.spec()))
      names.push_back(schedule.name());
    print(json_ ? to_text(names) : join(names, "\n") + '\n');
  }

private:
  SpecOptions spec_;
  bool json_ = false;
};

} // namespace

void add_schedules(CLI::App &app) {
  add_command<Schedules>(app, "schedules", "List a spec's legal schedules, as --schedule takes them",
                         "moe-gen schedules --experts 128 --top-k 8");
}

} // namespace moegen::tool
