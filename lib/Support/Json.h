#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

namespace moegen {

using Json = nlohmann::ordered_json;

// JSON as people write it: comments and trailing commas are skipped, and a bare NaN or Infinity reads as a string.
// A key that occurs twice is refused.
Json parse_json(std::string_view text);
Json read_json_file(const std::filesystem::path &path);

// Indented, with a final newline.
std::string to_text(const Json &json);

// These name `field` when they refuse a value. 8, 8.0 and "8" are all 8.
std::int64_t as_integer(const Json &value, std::string_view field);
int as_int(const Json &value, std::string_view field);
double as_number(const Json &value, std::string_view field);
bool as_bool(const Json &value, std::string_view field);
std::string as_string(const Json &value, std::string_view field);
const Json &as_list(const Json &value, std::string_view field);
// Refuses an object that lacks it.
const Json &member(const Json &object, const std::string &field);

// Refuses a key that is not `known`, naming the nearest that is.
void check_keys(const Json &object, const std::vector<std::string> &known);

// Refuses a stored format that is newer than `newest`.
void check_version(const Json &version, int newest);

} // namespace moegen
