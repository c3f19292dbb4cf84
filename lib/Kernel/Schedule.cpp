#include "Kernel/Schedule.h"

#include <algorithm>
#include <charconv>

#include "Support/Text.h"

namespace moegen {

std::string Part::name() const {
  if (space->print != nullptr)
    return space->print(*this);
  std::string text(space->prefix);
  for (std::size_t i = 0; const Knob &knob : space->knobs) {
    const int value = values[i++];
    if (!knob.is_switch() || value != 0)
      text += cat('-', knob.word, knob.is_switch() ? "" : cat(value));
  }
  return text;
}

std::vector<Part> Space::parts() const {
  std::vector<Part> all = {{this}};
  for (std::size_t i = 0; i < knobs.size(); ++i) {
    std::vector<Part> longer;
    longer.reserve(all.size() * knobs[i].values.size());
    for (const Part &part : all)
      for (const int value : knobs[i].values)
        longer.emplace_back(part).values[i] = value;
    all = std::move(longer);
  }
  if (admits != nullptr)
    std::erase_if(all, [&](const Part &part) { return !admits(part); });
  return all;
}

std::optional<Part> Space::parse(std::string_view name) const {
  Part part = {this};
  if (read != nullptr)
    part = read(name);
  else
    std::ranges::transform(knobs, part.values.begin(), [&](const Knob &knob) {
      return knob.is_switch() ? static_cast<int>(has_word(name, knob.word)) : number_after(name, knob.word);
    });
  return part.name() == name ? std::optional(part) : std::nullopt;
}

const Part *Schedule::find(const Space &space) const {
  const auto found = std::ranges::find(parts, &space, &Part::space);
  return found == parts.end() ? nullptr : &*found;
}

void Schedule::set(const Part &part) {
  if (const auto found = std::ranges::find(parts, part.space, &Part::space); found != parts.end())
    *found = part;
  else
    parts.push_back(part);
}

std::string Schedule::name() const {
  std::vector<std::string> names(parts.size());
  std::ranges::transform(parts, names.begin(), &Part::name);
  return join(names, "+");
}

int number_after(std::string_view name, std::string_view word, int usual) {
  for (const std::string &part : split(name, '-'))
    if (part.starts_with(word))
      std::from_chars(part.data() + word.size(), part.data() + part.size(), usual);
  return usual;
}

bool has_word(std::string_view name, std::string_view word) {
  return std::ranges::any_of(split(name, '-'), [&](const std::string &part) { return part.starts_with(word); });
}

} // namespace moegen
