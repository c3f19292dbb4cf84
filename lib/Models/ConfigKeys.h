// Reading the keys of a model's config.json.
#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "Support/Json.h"

namespace moegen {

// The names under which a family accepts one value, the usual one first.
using Spellings = std::initializer_list<std::string_view>;

// Something in a config that leaves one of the spec's fields in doubt, unless the user sets that field.
struct Dispute {
  std::string field;
  std::string message;
};

// What the reading of a config has found so far.
struct Findings {
  std::vector<Dispute> disputes;
  std::set<std::string> read; // the paths of the keys whose values were looked at
};

// One object of a config, which it does not own. Refusals name a key by its whole path. A null counts as absent,
// except where it says otherwise.
class Config {
public:
  Config(const Json &whole, Findings &findings) : Config(whole, whole, "", findings) {}

  [[nodiscard]] Config whole() const { return {*whole_, *findings_}; }
  [[nodiscard]] Config section(std::string_view key) const;
  // The model that a wrapper holds, which may be a wrapper too.
  [[nodiscard]] std::optional<Config> wrapped() const;
  // A multimodal model's language part, however deep. Older ones have its keys at the top.
  [[nodiscard]] Config text() const;
  // The same place in the config, with other keys.
  [[nodiscard]] Config with_keys(const Json &keys) const { return {*whole_, keys, prefix_, *findings_}; }
  // Keys that are looked at this way do not count as read.
  [[nodiscard]] const Json &json() const { return *json_; }

  [[nodiscard]] std::string path(std::string_view key) const { return prefix_ + std::string(key); }
  [[nodiscard]] bool has(std::string_view key) const { return json_->contains(key) && !is_null(key); }
  [[nodiscard]] bool is_null(std::string_view key) const { return json_->contains(key) && json_->at(key).is_null(); }
  [[nodiscard]] bool is_list(std::string_view key) const { return has(key) && json_->at(key).is_array(); }
  [[nodiscard]] const Json &at(std::string_view key) const;
  [[nodiscard]] bool was_read(std::string_view key) const { return findings_->read.contains(path(key)); }
  // The spelling that is present, or else the first. Two with different values are refused.
  [[nodiscard]] std::string_view spelling(Spellings keys) const;

  [[nodiscard]] int integer(std::string_view key, int lowest, int highest,
                            std::optional<int> usual = std::nullopt) const;
  [[nodiscard]] double number(std::string_view key, double usual) const;
  // A null is 1.
  [[nodiscard]] double factor(std::string_view key, double usual) const;
  // A null is false, as it is in Python.
  [[nodiscard]] bool flag(std::string_view key, bool usual) const;
  // In lower case.
  [[nodiscard]] std::string word(std::string_view key, std::string_view usual) const;
  // One of `known`; the first, if the key is absent.
  [[nodiscard]] std::string choice(std::string_view key, Spellings known) const;
  // For a key whose other values would mean arithmetic that the family's rules do not describe.
  void expect(std::string_view key, std::string_view value) const;
  // Empty if the key is absent.
  [[nodiscard]] Json list(std::string_view key) const;
  [[nodiscard]] bool has_architecture(std::string_view name) const;

  // Has the config refused unless the user sets `field`. `why` follows the key's path, as in "is true, which vLLM
  // takes to mean...". Reading goes on, with any of the disputed values.
  void dispute(std::string_view field, std::string_view key, std::string_view why) const;
  // Disputes a missing key whose default is not agreed. `defaults` is such as "vLLM takes 1, and transformers 2.5".
  void require(std::string_view key, std::string_view field, std::string_view defaults) const;

private:
  Config(const Json &whole, const Json &json, std::string prefix, Findings &findings)
      : whole_(&whole), json_(&json), prefix_(std::move(prefix)), findings_(&findings) {}

  const Json *whole_;
  const Json *json_;
  std::string prefix_;
  Findings *findings_;
};

int as_int_within(const Json &value, std::string_view field, int lowest, int highest);
std::string as_choice(const Json &value, std::string_view field, Spellings known);

} // namespace moegen
