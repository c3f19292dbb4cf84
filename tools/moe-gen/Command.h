// What the tool's commands share.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <CLI/App.hpp>

namespace moegen::tool {

// A check ran, and found a fault.
class CheckFailed : public std::runtime_error {
  using runtime_error::runtime_error;
};

// A `Command` declares its options in its constructor, and has a run().
template <class Command>
void add_command(CLI::App &parent, const std::string &name, const std::string &summary, const std::string &example) {
  CLI::App *app = parent.add_subcommand(name, summary);
  app->footer("Example:\n  " + example);
  app->callback([command = std::make_shared<Command>(*app)] { command->run(); });
}

// Results go to standard output, and messages to standard error.
void print(std::string_view text);
void note(std::string_view message);

// Columns two spaces apart. The first row is the heading.
std::string table(const std::vector<std::vector<std::string>> &rows);

void add_explain(CLI::App &app);
void add_emit(CLI::App &app);
void add_bundle(CLI::App &app);
void add_schedules(CLI::App &app);
void add_run(CLI::App &app);
void add_verify(CLI::App &app);
void add_bench(CLI::App &app);
void add_tune(CLI::App &app);
void add_compile(CLI::App &app);
void add_cache(CLI::App &app);
void add_doctor(CLI::App &app);
void add_models(CLI::App &app);

} // namespace moegen::tool
