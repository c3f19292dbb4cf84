#include "Compiler/Emit/Wrapping.h"

#include "Support/Text.h"

namespace moegen {

std::string wrapped(std::string line, const std::vector<std::string> &words, std::string_view indent) {
  std::string text;
  for (const std::string &word : words) {
    if (line.size() + word.size() >= kLineWidth) {
      text += line + '\n';
      line = indent;
    }
    line += (line.ends_with('(') ? "" : " ") + word;
  }
  return text + line;
}

std::string wrapped_list(const std::string &head, std::string_view list, std::string_view indent) {
  std::vector<std::string> words;
  for (const std::string &item : split(list, ','))
    words.push_back(cat(trim(item), ','));
  words.back().pop_back();
  return wrapped(head, words, indent);
}

} // namespace moegen
