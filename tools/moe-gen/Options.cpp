#include "Options.h"

#include <charconv>

#include "Emulator/Emulator.h"
#include "Kinds/Registry.h"
#include "Runtime/Gpu.h"
#include "Support/Errors.h"

namespace fs = std::filesystem;

namespace moegen::tool {
namespace {

// Commands read and write there unasked.
void check_outside_cache(const fs::path &output) {
  const std::optional<fs::path> root = cache_folder();
  if (!root || is_standard_output(output))
    return;
  std::error_code missing;
  const fs::path file = fs::is_other(output, missing) ? output : destination_of(output);
  for (const std::string_view name : {CacheFolder::kCubins, CacheFolder::kRecords}) {
    const fs::path folder = fs::weakly_canonical(fs::absolute(*root / name, missing), missing);
    if (!missing && std::ranges::mismatch(folder, file).in1 == folder.end())
      refuse("cannot write ", output.string(), ": the cache keeps its own files in ", folder.string());
  }
}

} // namespace

void add_json_flag(CLI::App &app, bool &json) { app.add_flag("--json", json, "Print JSON"); }

void add_report_option(CLI::App &app, std::optional<std::string> &file) {
  app.add_option("--report", file, "Also write a page of HTML")->type_name("FILE");
}

void add_arch_option(CLI::App &app, std::optional<std::string> &arch) {
  app.add_option("--arch", arch, "The target, sm_80 or later (default: this machine's GPU, or else sm_90)");
}

CLI::Option *add_row_counts(CLI::App &app, std::vector<std::int64_t> &rows, const std::string &help) {
  const auto read = [&rows](const std::string &list) {
    rows.clear();
    for (const std::string &word : split(list, ','))
      rows.push_back(as_rows(word, "--rows"));
  };
  return app.add_option_function<std::string>("--rows", read, help + " (default: one for each bucket)")
      ->type_name("N,...");
}

CLI::Option *add_row_count(CLI::App &app, std::int64_t &rows, const std::string &help) {
  const auto read = [&rows](const std::string &word) { rows = as_rows(word, "--rows"); };
  return app.add_option_function<std::string>("--rows", read, cat(help, " (default ", rows, ')'))->type_name("N");
}

CLI::Option *add_number(CLI::App &app, const std::string &flag, std::optional<int> &number, const std::string &help) {
  const auto read = [&number, flag](const std::string &word) { number = as_int(word, flag); };
  return app.add_option_function<std::string>(flag, read, help)->type_name("N");
}

CLI::Option *add_seed(CLI::App &app, std::optional<std::uint64_t> &seed, const std::string &help) {
  const auto read = [&seed](const std::string &word) {
    const char *const end = word.data() + word.size();
    const auto [stop, failure] = std::from_chars(word.data(), end, seed.emplace());
    if (failure != std::errc() || stop != end)
      refuse("--seed must be a whole number from 0 to 2^64 - 1, not ", quote(word));
  };
  return app.add_option_function<std::string>("--seed", read, help + " (default 0)")->type_name("N");
}

ReservedOutputs reserve_outputs(std::initializer_list<std::pair<const char *, std::optional<std::string>>> flags) {
  std::vector<OutputFile> files;
  for (const auto &[flag, path] : flags) {
    if (!path)
      continue;
    if (path->empty())
      refuse(flag, " needs a file's name");
    check_outside_cache(*path);
    files.push_back({flag, *path});
  }
  return ReservedOutputs(std::move(files));
}

bool holds_data(const std::string &path) {
  std::error_code missing;
  return fs::is_regular_file(path, missing) && !fs::is_empty(path, missing) && !is_standard_output(path);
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

std::vector<Schedule> named_schedules(const Spec &spec, const std::vector<std::string> &names) {
  std::vector<Schedule> schedules;
  schedules.reserve(names.size());
  for (const std::string &name : names)
    schedules.push_back(parse_legal_schedule(spec, name));
  return schedules;
}

} // namespace moegen::tool
