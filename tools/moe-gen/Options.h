// Flags that several commands take.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <CLI/App.hpp>

#include "Runtime/Device.h"
#include "Runtime/Emit.h"
#include "Spec/Schedule.h"

namespace moegen::tool {

void add_json_flag(CLI::App &app, bool &json);
void add_report_option(CLI::App &app, std::optional<std::string> &file);
void add_arch_option(CLI::App &app, std::optional<std::string> &arch);

// Row counts, given with commas between them.
CLI::Option *add_row_counts(CLI::App &app, std::vector<std::int64_t> &rows, const std::string &help);
CLI::Option *add_row_count(CLI::App &app, std::int64_t &rows, const std::string &help);

// "gpu" or "emulator".
std::unique_ptr<Device> open_device(const std::string &name);

std::vector<Schedule> named_schedules(const AnySpec &spec, const std::vector<std::string> &names);

} // namespace moegen::tool
