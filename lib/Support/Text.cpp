#include "Support/Text.h"

#include <algorithm>
#include <array>
#include <charconv>

#include <llvm/ADT/StringExtras.h>

namespace moegen {
namespace {

constexpr std::size_t kLongestQuote = 80;

llvm::SmallVector<llvm::StringRef> parts_of(llvm::StringRef text, llvm::StringRef separator) {
  llvm::SmallVector<llvm::StringRef> parts;
  text.split(parts, separator);
  return parts;
}

} // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  const auto parts = parts_of(text, {&separator, 1});
  return {parts.begin(), parts.end()};
}

std::string_view take_line(std::string_view &text) {
  const auto [line, rest] = llvm::StringRef(text).split('\n');
  text = rest;
  return line;
}

std::string shortest(float value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

std::string lower_case(std::string_view text) { return llvm::StringRef(text).lower(); }

std::string_view trim(std::string_view text) { return llvm::StringRef(text).trim(" \t\r\n"); }

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  return llvm::join(parts_of(text, from), to);
}

std::string quote(std::string_view text) {
  std::string shown(text.substr(0, kLongestQuote));
  std::ranges::replace_if(shown, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
  return cat('\'', shown, text.size() > kLongestQuote ? "...'" : "'");
}

std::string nearest(std::string_view word, const std::vector<std::string> &candidates) {
  const std::string wanted = lower_case(word.substr(0, kLongestQuote));
  const auto distance = [&](const std::string &candidate) {
    // "num_experts" means "experts", though "top_k" and others are fewer edits away.
    const bool related = wanted.size() > 3 &&
                         (wanted.find(candidate) != std::string::npos || candidate.find(wanted) != std::string::npos);
    return llvm::StringRef(wanted).edit_distance(candidate) * (related ? 1 : 3);
  };
  return candidates.empty() ? "" : std::ranges::min(candidates, {}, distance);
}

} // namespace moegen
