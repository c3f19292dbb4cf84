// Breaking long lines of generated code.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace moegen {

inline constexpr std::size_t kLineWidth = 120;

// Fills `line`, and further lines that start with `indent`, with `words`.
std::string wrapped(std::string line, const std::vector<std::string> &words, std::string_view indent);
// `head` and then the list, broken after commas.
std::string wrapped_list(const std::string &head, std::string_view list, std::string_view indent = "   ");

} // namespace moegen
