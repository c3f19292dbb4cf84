#pragma once

#include <filesystem>
#include <string_view>

namespace moegen {

// Adds a line to a text file that lacks it. Processes on any number of hosts may do so at once: none loses a line, a
// reader sees only whole ones, and a writer that is stopped or killed holds nobody up.
void add_line_once(const std::filesystem::path &path, std::string_view line);

} // namespace moegen
