#include "Spec/SpecJson.h"

#include <algorithm>
#include <map>
#include <type_traits>
#include <variant>

#include "Spec/Buckets.h"
#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr int kSpecVersion = 1;

template <class... Types> using MemberOf = std::variant<Types RouterSpec::*...>;

struct Field {
  std::string_view name;
  MemberOf<int, std::optional<int>, double, bool, std::string, DType, Bias, VlBias, Select, Remap, Guard> member;
  std::string_view help;
};

constexpr auto kFields = std::to_array<Field>({
    {"experts", &RouterSpec::experts, "Columns of the logits, 1 to 4096"},
    {"top_k", &RouterSpec::top_k, "Routed experts a row, 1 to 64"},
    {"score", &RouterSpec::score, "softmax (default), sigmoid, sqrtsoftplus, or an expression in x"},
    {"logit_bias", &RouterSpec::logit_bias, "Add a bias to the logits"},
    {"logit_scale", &RouterSpec::logit_scale, "Multiply the logits by this (default 1)"},
    {"softcap", &RouterSpec::softcap, "Cap the logits at c * tanh(z / c) (default 0: off)"},
    {"bias", &RouterSpec::bias, "What the selection bias is added to: none (default), score or logit"},
    {"vl_bias", &RouterSpec::vl_bias, "How image rows are told: none (default), token_range or mask"},
    {"groups", &RouterSpec::groups, "Equal, contiguous groups of experts (default 1)"},
    {"groups_kept", &RouterSpec::groups_kept, "Groups that a row may choose from (default: all)"},
    {"group_top", &RouterSpec::group_top, "Best keys summed into a group's value (default 2 with a bias, else 1)"},
    {"select", &RouterSpec::select, "top_k (default), table, given or sample"},
    {"renormalize", &RouterSpec::renormalize, "Divide the weights by their sum (default true)"},
    {"epsilon", &RouterSpec::epsilon, "Added to that sum (default 0)"},
    {"scale", &RouterSpec::scale, "Multiply the weights by this (default 1)"},
    {"expert_scale", &RouterSpec::expert_scale, "Multiply each weight by its expert's own scale"},
    {"shared_experts", &RouterSpec::shared_experts, "Extra columns for shared experts (default 0)"},
    {"shared_weight", &RouterSpec::shared_weight, "Their weight (default 1)"},
    {"shared_id", &RouterSpec::shared_id, "The first one's id (default: experts)"},
    {"shared_relative", &RouterSpec::shared_relative, "Multiply their weight by the sum of the routed weights"},
    {"remap", &RouterSpec::remap, "From logical to physical ids: none (default), static or replicas"},
    {"count_load", &RouterSpec::count_load, "Count the rows routed to each final id"},
    {"guard", &RouterSpec::guard, "How padding rows are told: none (default), count or mask"},
    {"padding_id", &RouterSpec::padding_id, "The id in padding rows: -1 (default) or 0"},
    {"logits_dtype", &RouterSpec::logits_dtype, "f32 (default), bf16 or f16"},
    {"weights_dtype", &RouterSpec::weights_dtype, "f32 (default), bf16 or f16"},
    {"ids_dtype", &RouterSpec::ids_dtype, "i32 (default), u32 or i64"},
    {"packed", &RouterSpec::packed, "One i32 output: the id above a bf16 weight"},
    {"pdl", &RouterSpec::pdl, "Programmatic dependent launch, from sm_90 on (default true)"},
    {"constant_tables", &RouterSpec::constant_tables, "Promise that no running kernel writes the model's parameters"},
    {"logical_ids", &RouterSpec::logical_ids, "Also write the ids as they are before the remap"},
    {"dense_weights", &RouterSpec::dense_weights, "Also write a weight for every expert, 0 if it was not chosen"},
    {"dense_logits", &RouterSpec::dense_logits, "Also write the logits, with the experts not chosen pushed far down"},
});

void read(int &target, const Json &value, std::string_view field) { target = as_int(value, field); }
void read(double &target, const Json &value, std::string_view field) { target = as_number(value, field); }
void read(bool &target, const Json &value, std::string_view field) { target = as_bool(value, field); }

void read(std::optional<int> &target, const Json &value, std::string_view field) {
  target = value.is_null() ? std::nullopt : std::optional(as_int(value, field));
}

void read(std::string &score, const Json &value, std::string_view field) {
  score = trim(as_string(value, field));
  if (is_built_in(lower_case(score)))
    score = lower_case(score);
}

std::string usual_spelling(std::string_view word) {
  static const std::map<std::string, std::string> aliases = {{"float32", "f32"}, {"fp32", "f32"}, {"bfloat16", "bf16"},
                                                             {"float16", "f16"}, {"fp16", "f16"}, {"int32", "i32"},
                                                             {"uint32", "u32"},  {"int64", "i64"}};
  const std::string plain = replace_all(lower_case(trim(word)), "-", "_");
  const auto alias = aliases.find(plain);
  return alias == aliases.end() ? plain : alias->second;
}

template <class Enum> void read(Enum &target, const Json &value, std::string_view field) {
  const std::string word = as_string(value, field);
  const auto found = std::ranges::find(kNames<Enum>, usual_spelling(word));
  if (found != kNames<Enum>.end())
    target = static_cast<Enum>(found - kNames<Enum>.begin());
  else if (std::is_same_v<Enum, DType>)
    refuse(field, " must be ", is_float(static_cast<DType>(target)) ? "f32, bf16 or f16" : "i32, u32 or i64", ", not ",
           quote(word));
  else
    refuse(field, " must be one of ", join(kNames<Enum>, ", "), ", not ", quote(word));
}

template <class Value> Json written(const Value &value) {
  if constexpr (std::is_enum_v<Value>)
    return name_of(value);
  else if constexpr (std::is_same_v<Value, std::optional<int>>)
    return value.value_or(0);
  else
    return value;
}

const Field &find_field(const std::string &name) {
  const auto *found = std::ranges::find(kFields, name, &Field::name);
  if (found != kFields.end())
    return *found;
  std::vector<std::string> names = {"version"};
  for (const Field &field : kFields)
    names.emplace_back(field.name);
  refuse("unknown field ", quote(name), "; did you mean '", nearest(name, names), "'?");
}

// A saved spec spells out its defaults. Those that meant nothing in it must follow the fields that are set later.
void release_idle_defaults(RouterSpec &spec) {
  if (spec.groups == 1 && spec.groups_kept == 1)
    spec.groups_kept.reset();
  if (spec.groups == 1 && spec.group_top == group_top({.bias = spec.bias}))
    spec.group_top.reset();
  if ((spec.shared_experts == 0 || spec.remap == Remap::None) && spec.shared_id == spec.experts)
    spec.shared_id.reset();
}

RouterSpec with_defaults(RouterSpec spec) {
  spec.groups_kept = groups_kept(spec);
  spec.group_top = group_top(spec);
  spec.shared_id = shared_id(spec);
  return spec;
}

} // namespace

std::vector<SpecField> spec_fields() {
  std::vector<SpecField> fields;
  fields.reserve(kFields.size());
  for (const Field &field : kFields)
    fields.push_back({field.name, field.help, std::holds_alternative<bool RouterSpec::*>(field.member)});
  return fields;
}

void apply_fields(RouterSpec &spec, const Json &fields) {
  if (!fields.is_object())
    refuse("a spec must be a JSON object");
  if (fields.contains("version"))
    check_version(fields["version"], kSpecVersion);
  if (fields.contains("model_type") || fields.contains("architectures"))
    refuse("this is a model's config.json and not a spec; give it as a config");
  if (!fields.empty())
    release_idle_defaults(spec);
  for (const auto &entry : fields.items()) {
    if (entry.key() == "version")
      continue;
    const Field &field = find_field(entry.key());
    std::visit([&](auto member) { read(spec.*member, entry.value(), field.name); }, field.member);
  }
}

void check_complete(const RouterSpec &spec) {
  if (spec.experts == 0 || spec.top_k == 0)
    refuse(spec.experts == 0 ? "experts" : "top_k", " is required, and must be at least 1");
  spec.validate();
}

RouterSpec kernel_spec(RouterSpec spec) {
  spec.scale = 1;
  spec.shared_weight = 1;
  if (spec.shared_experts == 0)
    spec.shared_id.reset();
  return with_defaults(spec);
}

Json changed_fields(const RouterSpec &spec) {
  Json usual = spec_to_json({.experts = spec.experts, .bias = spec.bias, .groups = spec.groups});
  usual.update({{"experts", 0}, {"bias", "none"}, {"groups", 1}});
  if (spec.remap != Remap::None && spec.shared_experts > 0)
    usual["shared_id"] = nullptr; // it has no default then
  const Json all = spec_to_json(spec);
  Json changed = Json::object();
  for (const auto &[name, value] : all.items())
    if (value != usual[name])
      changed[name] = value;
  return changed;
}

std::int64_t as_rows(const Json &value, std::string_view field) {
  const std::int64_t rows = as_integer(value, field);
  if (rows < 1 || rows > kMostRows)
    refuse(field, " must be from 1 to ", kMostRows, ", not ", rows);
  return rows;
}

Json spec_to_json(const RouterSpec &spec) {
  const RouterSpec full = with_defaults(spec);
  Json json = {{"version", kSpecVersion}};
  for (const Field &field : kFields)
    json[std::string(field.name)] = std::visit([&](auto member) { return written(full.*member); }, field.member);
  return json;
}

RouterSpec RouterSpec::from_json(std::string_view json) {
  RouterSpec spec;
  apply_fields(spec, parse_json(json));
  check_complete(spec);
  return spec;
}

std::string RouterSpec::to_json() const { return to_text(spec_to_json(*this)); }

} // namespace moegen
