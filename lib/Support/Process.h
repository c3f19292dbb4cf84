#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace moegen {

struct ProcessResult {
  int status = 0; // the exit status; negative if it crashed, and then `errors` ends with why
  std::string output;
  std::string errors;
};

// Runs a program, with no shell, and waits for it. Its TMPDIR is a folder that goes when it ends.
ProcessResult run_process(const std::vector<std::string> &command);

// The folders of PATH.
std::vector<std::filesystem::path> search_path();
std::optional<std::filesystem::path> find_program(const std::string &name,
                                                  const std::vector<std::filesystem::path> &folders = search_path());

} // namespace moegen
