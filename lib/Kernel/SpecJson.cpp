#include "Kernel/SpecJson.h"

#include <algorithm>
#include <map>

#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr int kSpecVersion = 2;

const Field &find_field(const Kind &kind, const std::string &name) {
  const auto found = std::ranges::find(kind.fields, name, &Field::name);
  if (found != kind.fields.end())
    return *found;
  std::vector<std::string> names = {"version", "kernel"};
  for (const Field &field : kind.fields)
    names.emplace_back(field.name);
  refuse("unknown field ", quote(name), " of kernel: ", kind.name, "; did you mean '", nearest(name, names), "'?");
}

} // namespace

int apply_fields(const Kind &kind, void *fields, const Json &changes) {
  if (!changes.is_object())
    refuse("a spec must be a JSON object");
  if (changes.contains("version"))
    check_version(changes["version"], kSpecVersion);
  if (changes.contains("model_type") || changes.contains("architectures"))
    refuse("this is a model's config.json and not a spec; give it as a config");
  if (changes.contains("kernel"))
    if (const std::string word = as_string(changes["kernel"], "kernel"); usual_spelling(word) != kind.name)
      refuse("kernel must be ", kind.name, " here, not ", quote(word));
  for (const auto &[name, value] : changes.items())
    if (name != "version" && name != "kernel")
      find_field(kind, name).read(fields, value, name);
  return changes.contains("version") ? as_int(changes["version"], "version") : kSpecVersion;
}

Json spec_to_json(const Spec &spec) {
  Json json = {{"version", kSpecVersion}};
  if (!spec->kind().is_default)
    json["kernel"] = spec->kind().name;
  for (const Field &field : spec->kind().fields)
    json[std::string(field.name)] = field.write(spec->fields());
  return json;
}

Json resolved_json(const Spec &spec) { return spec_to_json(spec->resolved()); }

Json changed_fields(const Spec &spec) {
  const Json all = spec_to_json(spec);
  const Json blank = spec_to_json(spec->kind().blank);
  Json changed = Json::object();
  for (const auto &[name, value] : all.items())
    if (name == "kernel" || value != blank[name])
      changed[name] = value;
  return changed;
}

void check_complete(const Spec &spec) {
  for (const Field &field : spec->kind().fields)
    if (field.is_required && field.write(spec->fields()) == 0)
      refuse(field.name, " is required, and must be at least 1");
  spec->validate();
}

std::string usual_spelling(std::string_view word) {
  static const std::map<std::string, std::string> aliases = {{"float32", "f32"}, {"fp32", "f32"},  {"bfloat16", "bf16"},
                                                             {"float16", "f16"}, {"fp16", "f16"},  {"int32", "i32"},
                                                             {"uint32", "u32"},  {"int64", "i64"}, {"uint8", "u8"},
                                                             {"int16", "i16"},   {"uint16", "u16"}};
  const std::string plain = replace_all(lower_case(trim(word)), "-", "_");
  const auto alias = aliases.find(plain);
  return alias == aliases.end() ? plain : alias->second;
}

std::int64_t as_rows(const Json &value, std::string_view field) {
  const std::int64_t rows = as_integer(value, field);
  check_range(field, rows, 1, kMostRows);
  return rows;
}

} // namespace moegen
