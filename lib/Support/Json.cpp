#include "Support/Json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <llvm/Support/JSON.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "Support/Errors.h"
#include "Support/Files.h"

namespace moegen {
namespace {

constexpr std::size_t kDeepest = 64;
// A value takes many times the memory of its text, and so does a string that is split into words.
constexpr std::size_t kMostValues = std::size_t{1} << 21;
constexpr std::size_t kLongestString = std::size_t{2} << 20;

// In place, the reader allocates nothing; it does not check its allocations. It leaves numbers as text, since version
// 1.1 misreads some.
constexpr unsigned kReaderFlags = rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                                  rapidjson::kParseNanAndInfFlag | rapidjson::kParseInsituFlag |
                                  rapidjson::kParseNumbersAsStringsFlag;

// Builds the document, bounding its size. nlohmann's own builder takes quadratic time over an object's keys.
class Builder final : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
public:
  explicit Builder(Json &root) : root_(root) {}

  // NOLINTBEGIN(readability-identifier-naming, bugprone-derived-method-shadowing-base-method): RapidJSON's names
  bool Null() { return put(nullptr); }
  bool Bool(bool value) { return put(value); }
  bool StartObject() { return open(Json::object()); }
  bool StartArray() { return open(Json::array()); }
  bool EndObject(unsigned /*size*/) { return close(); }
  bool EndArray(unsigned /*size*/) { return close(); }

  bool RawNumber(const char *start, unsigned size, bool /*copy*/) {
    const std::string_view text(start, size);
    if (text == "NaN" || text == "Infinity" || text == "-Infinity")
      return put(text);
    Json number = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    return number.is_number() && put(std::move(number));
  }

  bool String(const char *start, unsigned size, bool /*copy*/) {
    const std::string_view text(start, size);
    if (size > kLongestString)
      refuse("the string ", quote(text), " is longer than the limit of ", kLongestString >> 20, " MiB");
    return llvm::json::isUTF8(text) && put(text);
  }

  bool Key(const char *start, unsigned size, bool /*copy*/) {
    std::string name(start, size);
    if (!llvm::json::isUTF8(name))
      return false;
    if (!levels_.back().keys.insert(name).second)
      refuse("the key ", quote(name), " occurs twice");
    levels_.back().members.emplace_back(std::move(name), nullptr);
    return true;
  }
  // NOLINTEND(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)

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

// The reader's own words, except where they would mislead.
std::string_view cause_of(rapidjson::ParseErrorCode code, std::string_view before, std::string_view after) {
  if (code == rapidjson::kParseErrorTermination) // by the builder, which stops after a string and before a number
    return before.ends_with('"') ? "The string that ends here is not UTF-8." : "Invalid number.";
  if (after.starts_with('\0'))
    return "These bytes are not text.";
  if (code == rapidjson::kParseErrorUnspecificSyntaxError)
    return "A comment must start with //, or lie between /* and */.";
  if (code == rapidjson::kParseErrorStringEscapeInvalid && !after.starts_with('\\'))
    return "A string is not closed on its line, or holds a control character.";
  return rapidjson::GetParseError_En(code);
}

[[noreturn]] void refuse_syntax(std::string_view text, const rapidjson::ParseResult &error) {
  const std::string_view before = text.substr(0, error.Offset());
  std::string_view after = text.substr(before.size());
  const std::size_t line_start = before.rfind('\n') + 1;
  const std::string_view cause = cause_of(error.Code(), before, after);
  const std::string_view next = trim(take_line(after));
  const std::string place = next.empty() ? "" : ", at " + quote(next);
  refuse("not valid JSON: line ", std::ranges::count(before, '\n') + 1, ", column ", before.size() - line_start + 1,
         before.size() == text.size() ? ", where the text ends" : place, ": ", cause);
}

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
  // The library's callers pass the bytes of a file as they are.
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  text.remove_prefix(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  if (trim(text).empty())
    refuse("not valid JSON: it is empty");
  Json json;
  Builder builder(json);
  std::string scratch(text);
  rapidjson::InsituStringStream stream(scratch.data());
  if (const rapidjson::ParseResult result = rapidjson::Reader().Parse<kReaderFlags>(stream, builder); result.IsError())
    refuse_syntax(text, result);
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
