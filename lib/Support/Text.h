#pragma once

#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace moegen {

// Joins values as text, whatever locale the host program has set.
template <class... Parts> std::string cat(const Parts &...parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.exceptions(std::ios::badbit); // or it would swallow bad_alloc, and give cut text
  (text << ... << parts);
  return text.str();
}

template <class Range> std::string join(const Range &parts, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto &part : parts) {
    text += cat(first ? "" : separator, part);
    first = false;
  }
  return text;
}

std::vector<std::string> split(std::string_view text, char separator);
// Removes the first line from `text`, and returns it without its newline.
std::string_view take_line(std::string_view &text);
// The fewest digits that read back as the same value.
std::string shortest(float value);
std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Someone's text for a message: in quotes, without control characters, and cut short if it is long.
std::string quote(std::string_view text);

// The candidate that takes the fewest edits to reach from `word`.
std::string nearest(std::string_view word, const std::vector<std::string> &candidates);

} // namespace moegen
