#include "Support/Json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "Support/Errors.h"
#include "Support/Files.h"

namespace moegen {
namespace {

constexpr std::size_t kDeepest = 64;
// A value takes many times the memory of its text, and so does a string that is split into words.
constexpr std::size_t kMostValues = std::size_t{1} << 21;
constexpr std::size_t kLongestString = std::size_t{2} << 20;

// The length of the string or comment that `text` starts with, or 0.
std::size_t opaque_length(std::string_view text) {
  const auto through = [&](std::string_view end) {
    const std::size_t at = text.find(end, 2);
    return at == std::string_view::npos ? text.size() : at + end.size();
  };
  if (text.starts_with("//"))
    return through("\n");
  if (text.starts_with("/*"))
    return through("*/");
  if (!text.starts_with('"'))
    return 0;
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"')
    at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

std::size_t non_finite_length(std::string_view text) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"})
    if (text.starts_with(word))
      return word.size();
  return 0;
}

// Mends what the parser would refuse, and keeps every line where it was.
std::string without_looseness(std::string_view text) {
  std::string strict;
  strict.reserve(text.size());
  std::optional<std::size_t> open_comma;
  while (!text.empty()) {
    const char first = text.front();
    const std::size_t word = non_finite_length(text);
    const std::string_view token = text.substr(0, std::max({opaque_length(text), word, std::size_t{1}}));
    if (open_comma && (first == '}' || first == ']'))
      strict[*open_comma] = ' ';
    if (first == ',')
      open_comma = strict.size();
    else if (first != '/' && !trim(token).empty())
      open_comma.reset();
    const std::string_view mark = word > 0 ? "\"" : "";
    strict.append(mark).append(token).append(mark);
    text.remove_prefix(token.size());
  }
  return strict;
}

// Builds the document, bounding its size. The library's own builder takes quadratic time over an object's keys.
class Builder final : public Json::json_sax_t {
public:
  explicit Builder(Json &root) : root_(root) {}

  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(number_integer_t value) override { return put(value); }
  bool number_unsigned(number_unsigned_t value) override { return put(value); }
  bool number_float(number_float_t value, const string_t & /*text*/) override { return put(value); }
  bool binary(binary_t & /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool string(string_t &value) override {
    if (value.size() > kLongestString)
      refuse("the string ", quote(value), " is longer than the limit of ", kLongestString >> 20, " MiB");
    return put(std::move(value));
  }

  bool key(string_t &name) override {
    if (!levels_.back().keys.insert(name).second)
      refuse("the key ", quote(name), " occurs twice");
    levels_.back().members.emplace_back(std::move(name), nullptr);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string & /*token*/, const Json::exception &error) override {
    const std::string_view message = error.what();
    refuse("not valid JSON: ", message.substr(message.find("] ") + 2, 300));
  }

private:
  struct Level {
    Json container;
    std::vector<std::pair<std::string, Json>> members = {};
    std::set<std::string> keys = {};
  };

  bool put(Json value) {
    if (++values_ > kMostValues)
      refuse("JSON has more than the limit of ", kMostValues, " values");
    if (levels_.empty())
      root_ = std::move(value);
    else if (levels_.back().container.is_array())
      levels_.back().container.push_back(std::move(value));
    else
      levels_.back().members.back().second = std::move(value);
    return true;
  }

  bool open(Json container) {
    if (levels_.size() == kDeepest)
      refuse("JSON is nested deeper than the limit of ", kDeepest);
    levels_.push_back({std::move(container)});
    return true;
  }

  bool close() {
    Level level = std::move(levels_.back());
    levels_.pop_back();
    if (level.container.is_object()) {
      Json::object_t::Container &members = level.container.get_ref<Json::object_t &>();
      members.reserve(level.members.size());
      for (auto &[name, value] : level.members)
        members.emplace_back(std::move(name), std::move(value));
    }
    return put(std::move(level.container));
  }

  Json &root_;
  std::vector<Level> levels_;
  std::size_t values_ = 0;
};

[[noreturn]] void refuse_value(const Json &value, std::string_view field, std::string_view expected) {
  if (value.is_structured())
    refuse(field, " must be ", expected, ", not ", value.is_array() ? "a list" : "an object");
  refuse(field, " must be ", expected, ", not ", value.is_string() ? quote(value.get<std::string>()) : value.dump());
}

std::optional<double> finite_number(const Json &value) {
  if (value.is_number())
    return std::isfinite(value.get<double>()) ? std::optional(value.get<double>()) : std::nullopt;
  if (!value.is_string())
    return std::nullopt;
  const std::string_view text = trim(value.get_ref<const std::string &>());
  double number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  return failure == std::errc() && end == text.end() && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

} // namespace

Json parse_json(std::string_view text) {
  if (trim(text).empty())
    refuse("not valid JSON: it is empty");
  Json json;
  Builder builder(json);
  Json::sax_parse(without_looseness(text), &builder, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  return json;
}

Json read_json_file(const std::filesystem::path &path) {
  const std::string text = read_text_file(path);
  return blaming(path.string(), [&] { return parse_json(text); });
}

std::string to_text(const Json &json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

std::int64_t as_integer(const Json &value, std::string_view field) {
  const std::optional<double> number = finite_number(value);
  if (!number || *number != std::floor(*number))
    refuse_value(value, field, "a whole number");
  if (std::abs(*number) >= 0x1p53)
    refuse(field, " is out of range: ", *number);
  return static_cast<std::int64_t>(*number);
}

int as_int(const Json &value, std::string_view field) {
  const std::int64_t number = as_integer(value, field);
  if (!std::in_range<int>(number))
    refuse(field, " is out of range: ", number);
  return static_cast<int>(number);
}

double as_number(const Json &value, std::string_view field) {
  const std::optional<double> number = finite_number(value);
  if (!number)
    refuse_value(value, field, "a finite number");
  return *number;
}

bool as_bool(const Json &value, std::string_view field) {
  if (value.is_primitive()) {
    const std::string word = value.is_string() ? lower_case(trim(value.get<std::string>())) : value.dump();
    if (word == "true" || word == "1")
      return true;
    if (word == "false" || word == "0")
      return false;
  }
  refuse_value(value, field, "true or false");
}

std::string as_string(const Json &value, std::string_view field) {
  if (!value.is_string())
    refuse_value(value, field, "a string");
  return value.get<std::string>();
}

const Json &as_list(const Json &value, std::string_view field) {
  if (!value.is_array())
    refuse_value(value, field, "a list");
  return value; // NOLINT(bugprone-return-const-ref-from-parameter): lists can be long, and callers hold the document
}

const Json &member(const Json &object, const std::string &field) {
  if (!object.contains(field))
    refuse(field, " is missing");
  return object[field];
}

void check_keys(const Json &object, const std::vector<std::string> &known) {
  for (const auto &entry : object.items())
    if (std::ranges::count(known, entry.key()) == 0)
      refuse("unknown field ", quote(entry.key()), "; did you mean '", nearest(entry.key(), known), "'?");
}

void check_version(const Json &version, int newest) {
  const int number = as_int(version, "version");
  if (number > newest)
    refuse("version ", number, " is newer than this moe-gen reads (", newest, "); upgrade moe-gen");
  if (number < 1)
    refuse("version must be at least 1, not ", number);
}

} // namespace moegen
