#include "Spec/ModelConfig.h"

#include <algorithm>
#include <array>
#include <map>

#include "Spec/Families.h"
#include "Spec/IgnoredKeys.h"
#include "Spec/SpecJson.h"
#include "Support/Errors.h"
#include "Support/Interface.h"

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
};

constexpr std::string_view kInkling = "its shared experts are columns of the gate that are always chosen, and their "
                                      "scores join the sum of the weights";
constexpr std::string_view kEveryGroup = "it picks the same number of experts from every group";
constexpr std::string_view kCapacity = "it drops tokens when an expert is full, so a row depends on the others";
constexpr auto kUnsupported = std::to_array<Unsupported>({
    {"arctic", "neither transformers nor the engines define its router"},
    {"doge", "it finds its experts by product keys, and has no logit for each"},
    {"inkling", kInkling},
    {"inkling_mm_model", kInkling},
    {"inkling_text", kInkling},
    {"interns1_pro", kEveryGroup},
    {"interns1_pro_text", kEveryGroup},
    {"nllb-moe", kCapacity},
    {"phimoe", "its sparsemixer takes each weight from a softmax of its own, over the logits near that winner's"},
    {"switch_transformers", kCapacity},
});

// The engines know these by their class, since their configs have no model_type, or no settled one.
struct Architecture {
  std::string_view name;
  std::string_view model_type;
  bool whatever_the_type = false;
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"Grok1ForCausalLM", "grok", true},
    {"Grok1ModelForCausalLM", "grok", true},
    {"LongcatFlashForCausalLM", "longcat_flash"},
    {"LongcatFlashNgramForCausalLM", "longcat_flash"},
    {"MiniCPMForCausalLM", "minicpm"},
    {"PanguProMoEV2ForCausalLM", "openpangu", true},
    {"PanguUltraMoEForCausalLM", "openpangu", true},
});

ModelRouters read_as(const std::string &type, const Config &config);

// A multimodal model that can hold a language model of any family.
Reader holder(std::string_view usual_type) {
  return [usual_type](const Config &text) {
    const std::string type = text.word("model_type", usual_type);
    if (!text.whole().has("text_config") || type == "kimi_k25" || type == "mistral3")
      refuse("text_config must give the language model, with its own model_type");
    return read_as(type, text);
  };
}

const std::map<std::string, Reader> &readers() {
  static const std::map<std::string, Reader> table = [] {
    std::map<std::string, Reader> all = {{"kimi_k25", holder("deepseek_v3")}, {"mistral3", holder("")}};
    for (const std::vector<ModelFamily> &kind : {softmax_families(), sigmoid_families(), deepseek_families()})
      for (const ModelFamily &family : kind)
        for (const std::string &type : family.model_types)
          all.emplace(type, family.read);
    return all;
  }();
  return table;
}

std::string model_type(const Config &config) {
  std::string stated = config.word("model_type", "");
  if (!readers().contains(stated))
    for (const Architecture &known : kArchitectures)
      if ((stated.empty() || known.whatever_the_type) && config.has_architecture(known.name))
        return std::string(known.model_type);
  return stated;
}

ModelRouters read_as(const std::string &type, const Config &config) {
  const std::string key = config.path("model_type");
  if (type.empty())
    refuse(key, " is missing. ", remedy_for_unknown_type());
  for (const Unsupported &family : kUnsupported)
    if (family.model_type == type)
      refuse(key, ' ', quote(type), " is not supported: ", family.reason);
  const auto reader = readers().find(type);
  if (reader == readers().end())
    refuse(key, ' ', quote(type), " is not known (`moe-gen models` lists those that are). ", remedy_for_unknown_type());
  return reader->second(config.text());
}

} // namespace

ModelRouters routers_of_config(const Json &config, std::string_view like) {
  if (!config.is_object())
    refuse("a config must be a JSON object");
  const std::string likened = lower_case(trim(like));
  if (!like.empty() && !readers().contains(likened))
    refuse(setting("like"), " must name a known model_type, not ", quote(like), "; did you mean '",
           nearest(likened, known_model_types()), "'?");
  std::vector<Dispute> disputes;
  const Config whole(config, disputes);
  ModelRouters model = read_as(like.empty() ? model_type(whole) : likened, whole);
  std::erase_if(model.routers, [](const LayerRouter &router) { return router.layers.empty(); });
  if (model.routers.empty())
    refuse("no layer of this model has a router");
  for (const LayerRouter &router : model.routers)
    router.spec.validate();
  dispute_ignored_keys(whole.text(), model.routers.front().spec);
  model.disputes = disputes;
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
  for (const auto &reader : readers())
    types.push_back(reader.first);
  return types;
}

const LayerRouter &ModelRouters::of_layer(std::optional<int> layer) const {
  if (!layer)
    return routers.front();
  Layers routed;
  for (const LayerRouter &router : routers) {
    if (std::ranges::binary_search(router.layers, *layer))
      return router;
    routed.insert(routed.end(), router.layers.begin(), router.layers.end());
  }
  std::ranges::sort(routed);
  routed.erase(std::ranges::unique(routed).begin(), routed.end());
  refuse("layer ", *layer, " has no router. The layers that have one, counted from 0, are ", ranges(routed));
}

void ModelRouters::check_settled(const Json &fields) const {
  const Json of_kind = spec_to_json(blank_spec(fields));
  std::vector<std::string> open;
  for (const auto &[field, message] : disputes)
    if (of_kind.contains(field) && (!fields.contains(field) || fields[field].is_null()))
      open.push_back(cat(message, ". Settle it with ", setting(field),
                         interface_in_use() == Interface::Library ? " among the fields that override the config" : ""));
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
  const ModelRouters model = routers_of_config_file(path, options.like);
  RouterSpec spec = model.of_layer(layer).spec;
  if (fields.contains("vl_bias"))
    spec = model.for_image_rows(spec);
  apply_fields(spec, fields);
  blaming(path.string(), [&] { model.check_settled(fields); });
  spec.validate();
  return spec;
}

} // namespace moegen
