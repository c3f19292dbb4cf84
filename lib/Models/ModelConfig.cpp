#include "Models/ModelConfig.h"

#include <algorithm>
#include <array>
#include <map>

#include "Kinds/Registry.h"
#include "Models/Families.h"
#include "Models/IgnoredKeys.h"
#include "Models/LayerOverrides.h"
#include "Support/Errors.h"
#include "Support/Interface.h"
#include "Support/Memory.h"

namespace moegen {
namespace {

using Reader = decltype(ModelFamily::read);

std::string remedy_for_unknown_type() {
  return cat("If its router is that of a known type, name that type with ", setting("like"),
             ". Or describe the router by its fields: ", setting("experts"), ", ", setting("top_k"), ", ",
             setting("score"), " and so on");
}

struct Unsupported {
  std::string_view model_type;
  std::string_view reason;
  bool may_be_like_another = false;
};

constexpr auto kUnsupported = std::to_array<Unsupported>({
    {"arctic", "neither transformers nor the engines define its router", true},
    {"doge", "it finds its experts by product keys, and has no logit for each"},
    {"vitpose_backbone", "the caller names the expert, so there is no router"},
});

// The engines know these by their class, since their configs have no model_type, or no settled one.
struct Architecture {
  std::string_view name;
  std::string_view model_type;
  bool whatever_the_type = false;
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"AliceAIForCausalLM", "alice_ai", true},
    {"Grok1ForCausalLM", "grok", true},
    {"Grok1ModelForCausalLM", "grok", true},
    {"HunYuanMoEV1ForCausalLM", "hunyuan_v1_moe", true},
    {"InternS1ProForConditionalGeneration", "interns1_pro", true},
    {"LLaDA2MoeModelLM", "llada2_moe", true},
    {"LongcatCausalLM", "longcat_flash"},
    {"LongcatFlashForCausalLM", "longcat_flash"},
    {"LongcatFlashNgramForCausalLM", "longcat_flash"},
    {"MiniCPMForCausalLM", "minicpm"},
    {"PanguProMoEV2ForCausalLM", "openpangu", true},
    {"PanguUltraMoEForCausalLM", "openpangu", true},
    {"SDARMoeForCausalLM", "sdar_moe", true},
    {"XverseMoeForCausalLM", "xverse_moe", true},
});

// These wrappers are read by the type that they hold, which they need not state.
std::string_view usually_held_by(std::string_view wrapper) {
  static const std::map<std::string_view, std::string_view> held = {
      {"bailingmm_moe_v2_lite", "bailing_moe_v2"},
      {"deepseek_vl_v2", "deepseek_v2"},
      {"kimi_k25", "deepseek_v3"},
      {"nemo_speechlm", "nemotron_h"},
  };
  return held.contains(wrapper) ? held.at(wrapper) : "";
}

const std::map<std::string, ModelFamily> &families() {
  static const std::map<std::string, ModelFamily> table = [] {
    std::map<std::string, ModelFamily> all;
    for (const auto &kind : {softmax_families(), sigmoid_families(), deepseek_families(), capacity_families()})
      for (const ModelFamily &family : kind)
        for (const std::string &type : family.model_types)
          all.emplace(type, family);
    return all;
  }();
  return table;
}

std::string model_type(const Config &config) {
  std::string stated = config.word("model_type", "");
  if (!families().contains(stated))
    for (const Architecture &known : kArchitectures)
      if ((stated.empty() || known.whatever_the_type) && config.has_architecture(known.name))
        return std::string(known.model_type);
  return stated;
}

void refuse_unsupported_types(const Config &whole, bool likened) {
  for (std::optional<Config> part = whole; part; part = part->wrapped()) {
    const std::string type = part->word("model_type", "");
    for (const Unsupported &family : kUnsupported)
      if (family.model_type == type && !(likened && family.may_be_like_another))
        refuse(part->path("model_type"), ' ', quote(type), " is not supported: ", family.reason);
  }
}

void refuse_wrong_likeness(const Config &whole, const std::string &read_as) {
  for (std::optional<Config> part = whole; part; part = part->wrapped()) {
    const auto own = families().find(part->word("model_type", ""));
    if (own != families().end() && own->second.is_like_no_other &&
        std::ranges::count(own->second.model_types, read_as) == 0)
      refuse(part->path("model_type"), ' ', quote(own->first), " cannot be read as ", quote(read_as),
             ": its router is like no other family's");
  }
}

// The outermost type that is known. A wrapper with rules of its own builds its language part whatever that calls
// itself.
std::string family_of(Config part) {
  std::string usual;
  while (true) {
    const std::string stated = model_type(part);
    std::string type = stated.empty() ? usual : stated;
    const std::optional<Config> inner = part.wrapped();
    if (families().contains(type) && (!inner || usually_held_by(type).empty()))
      return type;
    if (!inner && type.empty())
      refuse(part.path("model_type"), " is missing. ", remedy_for_unknown_type());
    if (!inner)
      refuse(part.path("model_type"), ' ', quote(type), " is not known",
             interface_in_use() == Interface::Tool ? " (`moe-gen models` lists those that are). " : ". ",
             remedy_for_unknown_type());
    usual = usually_held_by(type);
    part = *inner;
  }
}

ModelRouters read_checked(const Reader &read, const Config &text) {
  ModelRouters model = read(text);
  std::erase_if(model.routers, [](const LayerRouter &router) { return router.layers.empty(); });
  if (model.routers.empty())
    refuse("no layer of this model has a router");
  for (const LayerRouter &router : model.routers)
    router.spec.validate();
  dispute_ignored_keys(text, model);
  return model;
}

} // namespace

ModelRouters routers_of_config(const Json &config, std::string_view like) {
  if (!config.is_object())
    refuse("a config must be a JSON object");
  const std::string likened = lower_case(trim(like));
  if (!like.empty() && !families().contains(likened))
    refuse(setting("like"), " must name a known model_type, not ", quote(like), "; did you mean '",
           nearest(likened, known_model_types()), "'?");
  Findings findings;
  const Config whole(config, findings);
  refuse_unsupported_types(whole, !like.empty());
  const std::string type = like.empty() ? family_of(whole) : likened;
  refuse_wrong_likeness(whole, type);
  const auto read = [&](const Config &text) { return read_checked(families().at(type).read, text); };
  ModelRouters model = read(whole.text());
  apply_layer_overrides(model, whole.text(), read);
  model.disputes = findings.disputes;
  model.model_type = type;
  model.keys = whole.text().json();
  return model;
}

ModelRouters routers_of_config_file(const std::filesystem::path &path, std::string_view like) {
  std::error_code reported_by_reading;
  const std::filesystem::path file = is_directory(path, reported_by_reading) ? path / "config.json" : path;
  const Json config = read_json_file(file);
  return blaming(file.string(), [&] { return routers_of_config(config, like); });
}

std::vector<std::string> known_model_types() {
  std::vector<std::string> types;
  for (const auto &family : families())
    types.push_back(family.first);
  return types;
}

std::vector<int> ModelRouters::routed_layers() const {
  Layers routed;
  for (const LayerRouter &router : routers)
    routed.insert(routed.end(), router.layers.begin(), router.layers.end());
  std::ranges::sort(routed);
  routed.erase(std::ranges::unique(routed).begin(), routed.end());
  return routed;
}

const LayerRouter &ModelRouters::of_layer(std::optional<int> layer) const {
  if (!layer)
    return routers.front();
  for (const LayerRouter &router : routers)
    if (std::ranges::binary_search(router.layers, *layer))
      return router;
  refuse("layer ", *layer, " has no router. The layers that have one, counted from 0, are ", ranges(routed_layers()));
}

void ModelRouters::check_settled(const Json &fields) const {
  const Json of_kind = spec_to_json(kind_named_in(fields).blank);
  std::vector<std::string> open;
  for (const auto &[field, message] : disputes) {
    if (!of_kind.contains(field) || (fields.contains(field) && !fields[field].is_null()))
      continue;
    const bool has_two_flags = interface_in_use() == Interface::Tool && of_kind[field].is_boolean();
    open.push_back(cat(message, ". Settle it with ", setting(field),
                       has_two_flags ? " or " + setting(cat("no_", field)) : "",
                       interface_in_use() == Interface::Library ? " among the fields that override the config" : ""));
  }
  if (!open.empty())
    refuse(join(open, ". Also, "));
}

// A hash layer has no bias until it has image rows, which choose as the other layers do.
RouterSpec ModelRouters::for_image_rows(RouterSpec spec) const {
  if (spec.select == Select::Table)
    spec.bias = routers.front().spec.bias;
  return spec;
}

std::string ranges(const std::vector<int> &layers) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    while (last + 1 < layers.size() && layers[last + 1] == layers[last] + 1)
      ++last;
    runs.push_back(first == last ? cat(layers[first]) : cat(layers[first], '-', layers[last]));
  }
  return join(runs, ", ");
}

RouterSpec RouterSpec::from_config(const std::filesystem::path &path, std::optional<int> layer,
                                   const ConfigOptions &options) {
  const Json fields =
      options.fields.empty() ? Json::object() : blaming("fields", [&] { return parse_json(options.fields); });
  const ModelRouters model = within_memory([&] { return routers_of_config_file(path, options.like); });
  RouterSpec spec = model.of_layer(layer).spec;
  if (fields.contains("vl_bias"))
    spec = model.for_image_rows(spec);
  spec = *Spec(spec)->with(fields).as<RouterSpec>();
  blaming(path.string(), [&] { model.check_settled(fields); });
  spec.validate();
  return spec;
}

} // namespace moegen
