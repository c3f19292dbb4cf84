#include "Spec/SpecJson.h"

#include <algorithm>
#include <map>
#include <type_traits>
#include <variant>

#include "Spec/Buckets.h"
#include "Spec/Fields.h"
#include "Spec/Formulas.h"
#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Support/Errors.h"
#include "Support/Memory.h"

namespace moegen {
namespace {

constexpr int kSpecVersion = 2;

void read(int &target, const Json &value, std::string_view field) { target = as_int(value, field); }
void read(double &target, const Json &value, std::string_view field) { target = as_number(value, field); }
void read(bool &target, const Json &value, std::string_view field) { target = as_bool(value, field); }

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

template <class Value> void read(std::optional<Value> &target, const Json &value, std::string_view field) {
  Value given{};
  if (!value.is_null())
    read(given, value, field);
  target = value.is_null() ? std::nullopt : std::optional(given);
}

template <class Value> Json written(const Value &value) {
  if constexpr (std::is_enum_v<Value>)
    return name_of(value);
  else
    return value;
}

template <class Value> Json written(const std::optional<Value> &value) { return value ? written(*value) : Json(); }

template <class Spec> const Field<Spec> &find_field(const std::string &name) {
  const auto *found = std::ranges::find(kFields<Spec>, name, &Field<Spec>::name);
  if (found != kFields<Spec>.end())
    return *found;
  if (std::ranges::count(spec_fields(), name, &SpecField::name) > 0)
    refuse("kernel: ", kKinds[AnySpec(Spec()).index()], " has no field ", quote(name));
  std::vector<std::string> names = {"version", "kernel"};
  for (const Field<Spec> &field : kFields<Spec>)
    names.emplace_back(field.name);
  refuse("unknown field ", quote(name), "; did you mean '", nearest(name, names), "'?");
}

// Version 1 was saved with values in these three fields, even where nobody chose them. Those that meant nothing are
// unset, so that they follow the fields that are set later.
void migrate_version_1(RouterSpec &spec) {
  if (!spec.groups_kept || !spec.group_top || !spec.shared_id)
    return;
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

template <class Spec> void apply_to(Spec &spec, const Json &fields) {
  if (!fields.is_object())
    refuse("a spec must be a JSON object");
  if (fields.contains("version"))
    check_version(fields["version"], kSpecVersion);
  if (fields.contains("model_type") || fields.contains("architectures"))
    refuse("this is a model's config.json and not a spec; give it as a config");
  if (const std::size_t kind = AnySpec(Spec()).index(); fields.contains("kernel") && blank_spec(fields).index() != kind)
    refuse("kernel must be ", kKinds[kind], " here, not ", kKinds[blank_spec(fields).index()]);
  for (const auto &entry : fields.items()) {
    if (entry.key() == "version" || entry.key() == "kernel")
      continue;
    const Field<Spec> &field = find_field<Spec>(entry.key());
    std::visit([&](auto member) { read(spec.*member, entry.value(), field.name); }, field.member);
  }
  if constexpr (std::is_same_v<Spec, RouterSpec>)
    if (fields.contains("version") && as_int(fields["version"], "version") == 1)
      migrate_version_1(spec);
}

template <class Spec> Json every_field(const Spec &spec) {
  Json json = {{"version", kSpecVersion}};
  if (!std::is_same_v<Spec, RouterSpec>)
    json["kernel"] = kKinds[AnySpec(Spec()).index()];
  for (const Field<Spec> &field : kFields<Spec>)
    json[std::string(field.name)] = std::visit([&](auto member) { return written(spec.*member); }, field.member);
  return json;
}

Json usual_fields(const RouterSpec &spec) {
  Json usual = every_field(with_defaults({.experts = spec.experts, .bias = spec.bias, .groups = spec.groups}));
  usual.update({{"experts", 0}, {"bias", "none"}, {"groups", 1}});
  if (spec.remap != Remap::None && spec.shared_experts > 0)
    usual["shared_id"] = nullptr; // it has no default then
  return usual;
}

template <class Spec> Json usual_fields(const Spec & /*spec*/) {
  Json usual = every_field(Spec());
  usual["kernel"] = kKinds.front();
  return usual;
}

Json differences(const Json &fields, const Json &usual) {
  Json changed = Json::object();
  for (const auto &[name, value] : fields.items())
    if (value != usual.value(name, Json()))
      changed[name] = value;
  return changed;
}

RouterSpec shared_form(RouterSpec spec) {
  spec.zero_dropped_groups = zeroes_groups(spec);
  spec.scale = 1;
  spec.shared_weight = 1;
  // A stored record or manifest may have a routed expert's id here, and serves the default one as well.
  if (spec.shared_experts == 0 || (spec.remap == Remap::None && shared_id(spec) < spec.experts))
    spec.shared_id.reset();
  if (spec.gate_dtype == spec.hidden_dtype)
    spec.gate_dtype.reset();
  if (spec.remap == Remap::None && spec.sort_experts && *spec.sort_experts <= sort_experts(without_sort(spec)))
    spec.sort_experts.reset();
  return with_defaults(spec);
}

GateSpec shared_form(GateSpec spec) {
  if (spec.gate_dtype == spec.hidden_dtype)
    spec.gate_dtype.reset();
  return spec;
}

SortSpec shared_form(SortSpec spec) {
  if (spec.sort == Sort::Blocks)
    spec.weights_dtype = DType::F32;
  return spec;
}

ActivationSpec shared_form(const ActivationSpec &spec) { return {spec.formula, spec.width, spec.dtype, spec.pdl}; }

} // namespace

std::vector<SpecField> spec_fields() {
  std::vector<SpecField> fields;
  const auto add = [&]<class Spec, std::size_t Count>(const std::array<Field<Spec>, Count> &table) {
    for (const Field<Spec> &field : table)
      if (!field.help.empty())
        fields.push_back({field.name, field.help, std::holds_alternative<bool Spec::*>(field.member)});
  };
  add(kFields<RouterSpec>);
  add(kFields<ActivationSpec>);
  return fields;
}

AnySpec blank_spec(const Json &fields) {
  if (!fields.is_object() || !fields.contains("kernel"))
    return RouterSpec();
  const std::string word = as_string(fields["kernel"], "kernel");
  const auto *found = std::ranges::find(kKinds, usual_spelling(word));
  if (found == kKinds.end())
    refuse("kernel must be one of ", join(kKinds, ", "), ", not ", quote(word));
  return std::array<AnySpec, kKinds.size()>{RouterSpec(), GateSpec(), SortSpec(),
                                            ActivationSpec()}[found - kKinds.begin()];
}

void apply_fields(RouterSpec &spec, const Json &fields) { apply_to(spec, fields); }

void apply_fields(AnySpec &spec, const Json &fields) {
  std::visit([&](auto &held) { apply_to(held, fields); }, spec);
}

void check_complete(const AnySpec &spec) {
  const Json fields = spec_to_json(spec);
  for (const char *name : {"experts", "top_k", "width", std::holds_alternative<GateSpec>(spec) ? "hidden_size" : ""})
    if (fields.contains(name) && fields[name] == 0)
      refuse(name, " is required, and must be at least 1");
  validate(spec);
}

AnySpec spec_from_json(const Json &fields) {
  AnySpec spec = blank_spec(fields);
  apply_fields(spec, fields);
  check_complete(spec);
  return spec;
}

AnySpec stored_spec_from_json(const Json &fields) {
  AnySpec spec = blank_spec(fields);
  apply_fields(spec, fields);
  spec = kernel_spec(spec);
  check_complete(spec);
  return spec;
}

AnySpec kernel_spec(const AnySpec &spec) {
  return std::visit([](const auto &held) { return AnySpec(shared_form(held)); }, spec);
}

Json changed_fields(const AnySpec &spec) {
  const auto *router = std::get_if<RouterSpec>(&spec);
  return differences(spec_to_json(router != nullptr ? with_defaults(*router) : spec),
                     std::visit([](const auto &held) { return usual_fields(held); }, spec));
}

Json chosen_fields(const AnySpec &spec) {
  return std::holds_alternative<RouterSpec>(spec) ? differences(spec_to_json(spec), every_field(RouterSpec()))
                                                  : changed_fields(spec);
}

std::int64_t as_rows(const Json &value, std::string_view field) {
  const std::int64_t rows = as_integer(value, field);
  check_range(field, rows, 1, kMostRows);
  return rows;
}

Json spec_to_json(const AnySpec &spec) {
  return std::visit([](const auto &held) { return every_field(held); }, spec);
}

Json resolved_json(AnySpec spec) {
  if (auto *router = std::get_if<RouterSpec>(&spec))
    *router = router->resolved();
  if (auto *gate = std::get_if<GateSpec>(&spec))
    gate->gate_dtype = gate_dtype(*gate);
  if (auto *activation = std::get_if<ActivationSpec>(&spec))
    *activation = with_usual_constants(*activation);
  return spec_to_json(spec);
}

RouterSpec RouterSpec::resolved() const {
  RouterSpec spec = with_defaults(*this);
  if (const std::optional<GateSpec> gate = gate_of(*this))
    spec.gate_dtype = moegen::gate_dtype(*gate);
  if (sort != Sort::None)
    spec.sort_experts = moegen::sort_experts(*this);
  return spec;
}

RouterSpec RouterSpec::from_json(std::string_view json) {
  RouterSpec spec;
  apply_fields(spec, within_memory([&] { return parse_json(json); }));
  check_complete(spec);
  return spec;
}

std::string RouterSpec::to_json() const { return to_text(spec_to_json(*this)); }

} // namespace moegen
