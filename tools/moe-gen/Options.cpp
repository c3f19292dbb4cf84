#include "Options.h"

#include "Emulator/Emulator.h"
#include "Runtime/Gpu.h"
#include "Spec/Heuristic.h"
#include "Support/Errors.h"
#include "Support/Json.h"

namespace moegen::tool {
namespace {

std::int64_t parse_rows(const std::string &word) {
  const std::int64_t rows = as_integer(word, "--rows");
  if (rows < 1 || rows > kMostRows)
    refuse("--rows must be from 1 to ", kMostRows, ", not ", rows);
  return rows;
}

} // namespace

void add_json_flag(CLI::App &app, bool &json) { app.add_flag("--json", json, "Print JSON"); }

CLI::Option *add_row_counts(CLI::App &app, std::vector<std::int64_t> &rows, const std::string &help) {
  const auto read = [&rows](const std::string &list) {
    rows.clear();
    for (const std::string &word : split(list, ','))
      rows.push_back(parse_rows(word));
  };
  return app.add_option_function<std::string>("--rows", read, cat(help, " (default ", join(rows, ","), ')'))
      ->type_name("N,...");
}

CLI::Option *add_row_count(CLI::App &app, std::int64_t &rows, const std::string &help) {
  const auto read = [&rows](const std::string &word) { rows = parse_rows(word); };
  return app.add_option_function<std::string>("--rows", read, cat(help, " (default ", rows, ')'))->type_name("N");
}

std::unique_ptr<Device> open_device(const std::string &name) {
  if (name == "emulator")
    return std::make_unique<Emulator>();
  try {
    return std::make_unique<Gpu>(0);
  } catch (const Error &error) {
    fail(error.kind(), error.what(), ". Without a GPU, use --device emulator");
  }
}

Schedule schedule_for(const RouterSpec &spec, const std::optional<std::string> &name, std::int64_t rows) {
  return name ? parse_legal_schedule(spec, *name) : heuristic_schedules(spec)[bucket_of(rows)];
}

} // namespace moegen::tool
