#include "Models/ConfigKeys.h"

#include <algorithm>

#include "Support/Errors.h"

namespace moegen {

Config Config::section(std::string_view key) const {
  if (!at(key).is_object())
    refuse(path(key), " must be an object");
  return {*whole_, at(key), path(key) + '.', *findings_};
}

std::optional<Config> Config::wrapped() const {
  for (const std::string_view key : {"text_config", "thinker_config", "llm_config", "language_config"})
    if (has(key))
      return section(key);
  return std::nullopt;
}

Config Config::text() const {
  Config part = *this;
  while (const std::optional<Config> inner = part.wrapped())
    part = *inner;
  return part;
}

const Json &Config::at(std::string_view key) const {
  if (!has(key))
    refuse(path(key), " is missing");
  findings_->read.insert(path(key));
  return json_->at(key);
}

std::string_view Config::spelling(Spellings keys) const {
  std::optional<std::string_view> found;
  for (const std::string_view key : keys) {
    if (!has(key))
      continue;
    if (!found)
      found = key;
    else if (at(key) != at(*found))
      refuse(path(*found), " and ", path(key), " mean the same, but differ");
  }
  return found.value_or(*keys.begin());
}

int Config::integer(std::string_view key, int lowest, int highest, std::optional<int> usual) const {
  return usual && !has(key) ? *usual : as_int_within(at(key), path(key), lowest, highest);
}

double Config::number(std::string_view key, double usual) const {
  return has(key) ? as_number(at(key), path(key)) : usual;
}

double Config::factor(std::string_view key, double usual) const { return is_null(key) ? 1 : number(key, usual); }

bool Config::flag(std::string_view key, bool usual) const {
  return has(key) ? as_bool(at(key), path(key)) : usual && !is_null(key);
}

std::string Config::word(std::string_view key, std::string_view usual) const {
  return has(key) ? lower_case(trim(as_string(at(key), path(key)))) : std::string(usual);
}

std::string Config::choice(std::string_view key, Spellings known) const {
  return has(key) ? as_choice(at(key), path(key), known) : std::string(*known.begin());
}

void Config::expect(std::string_view key, std::string_view value) const {
  if (has(key))
    as_choice(at(key), path(key), {value});
}

Json Config::list(std::string_view key) const {
  if (has(key) && !is_list(key))
    refuse(path(key), " must be a list");
  return has(key) ? at(key) : Json::array();
}

bool Config::has_architecture(std::string_view name) const {
  const auto is_it = [&](const Json &entry) {
    return lower_case(trim(as_string(entry, "architectures"))) == lower_case(name);
  };
  return std::ranges::any_of(list("architectures"), is_it) || std::ranges::any_of(whole().list("architectures"), is_it);
}

void Config::dispute(std::string_view field, std::string_view key, std::string_view why) const {
  if (std::ranges::count(findings_->disputes, field, &Dispute::field) == 0)
    findings_->disputes.push_back({std::string(field), cat(path(key), ' ', why)});
}

void Config::require(std::string_view key, std::string_view field, std::string_view defaults) const {
  if (!json_->contains(key))
    dispute(field, key, cat("is missing, and its default is not agreed: ", defaults));
}

int as_int_within(const Json &value, std::string_view field, int lowest, int highest) {
  const int number = as_int(value, field);
  check_range(field, number, lowest, highest);
  return number;
}

std::string as_choice(const Json &value, std::string_view field, Spellings known) {
  std::string word = lower_case(trim(as_string(value, field)));
  if (std::ranges::find(known, word) == known.end())
    refuse(field, " must be ", join(known, " or "), " in this family, not ", quote(word));
  return word;
}

} // namespace moegen
