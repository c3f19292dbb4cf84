// Flags that several commands take.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <CLI/App.hpp>

#include "Kernel/Scheduling.h"
#include "Runtime/Device.h"
#include "Runtime/Emit.h"
#include "Support/Outputs.h"

namespace moegen::tool {

void add_json_flag(CLI::App &app, bool &json);
void add_report_option(CLI::App &app, std::optional<std::string> &file);
void add_arch_option(CLI::App &app, std::optional<std::string> &arch);

// Row counts, given with commas between them.
CLI::Option *add_row_counts(CLI::App &app, std::vector<std::int64_t> &rows, const std::string &help);
CLI::Option *add_row_count(CLI::App &app, std::int64_t &rows, const std::string &help);

// In decimal: CLI11 would read 010 as 8.
CLI::Option *add_number(CLI::App &app, const std::string &flag, std::optional<int> &number, const std::string &help);
CLI::Option *add_seed(CLI::App &app, std::optional<std::uint64_t> &seed, const std::string &help);

// Call it before reading anything, and keep the result until the files are written. Those not given are skipped.
[[nodiscard]] ReservedOutputs
reserve_outputs(std::initializer_list<std::pair<const char *, std::optional<std::string>>> flags);
// Whether a write there would replace something.
bool holds_data(const std::string &path);

// "gpu" or "emulator".
std::unique_ptr<Device> open_device(const std::string &name);

std::vector<Schedule> named_schedules(const Spec &spec, const std::vector<std::string> &names);

} // namespace moegen::tool
