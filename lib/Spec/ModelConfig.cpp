#include "Spec/ModelConfig.h"

#include <algorithm>
#include <map>
#include <set>

#include "Spec/Meaning.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr int kMostLayers = 4096;

// A null counts as absent.
class Config {
public:
  explicit Config(const Json &json) : json_(json) {}

  [[nodiscard]] bool has(const char *key) const { return json_.contains(key) && !json_[key].is_null(); }
  [[nodiscard]] const Json &at(const char *key) const {
    if (!has(key))
      refuse(key, " is missing");
    return json_[key];
  }
  [[nodiscard]] int integer(const char *key) const { return as_int(at(key), key); }
  [[nodiscard]] int integer(const char *key, int usual) const { return has(key) ? integer(key) : usual; }
  [[nodiscard]] double number(const char *key, double usual) const {
    return has(key) ? as_number(at(key), key) : usual;
  }
  [[nodiscard]] bool flag(const char *key, bool usual) const { return has(key) ? as_bool(at(key), key) : usual; }
  [[nodiscard]] std::string word(const char *key, std::string_view usual) const {
    return lower_case(has(key) ? trim(as_string(at(key), key)) : usual);
  }
  [[nodiscard]] Json list(const char *key) const {
    if (has(key) && !at(key).is_array())
      refuse(key, " must be a list");
    return has(key) ? at(key) : Json::array();
  }

  template <class Predicate> [[nodiscard]] std::vector<int> layers_where(const Predicate &wanted) const {
    const int count = integer("num_hidden_layers");
    if (count < 1 || count > kMostLayers)
      refuse("num_hidden_layers must be from 1 to ", kMostLayers, ", not ", count);
    std::vector<int> layers;
    for (int layer = 0; layer < count; ++layer)
      if (wanted(layer))
        layers.push_back(layer);
    return layers;
  }
  [[nodiscard]] std::vector<int> layers_from(int first) const {
    return layers_where([&](int layer) { return layer >= first; });
  }

private:
  const Json &json_;
};

ModelRouters only(std::vector<int> layers, RouterSpec spec) { return {{{std::move(layers), std::move(spec)}}, {}}; }

RouterSpec shape(const Config &config, const char *experts_key) {
  return {.experts = config.integer(experts_key), .top_k = config.integer("num_experts_per_tok")};
}

RouterSpec biased(RouterSpec spec, std::string_view score, double scale) {
  spec.score = score;
  spec.bias = Bias::Score;
  spec.epsilon = 1e-20;
  spec.scale = scale;
  return spec;
}

void read_groups(RouterSpec &spec, const Config &config, int groups, int kept) {
  spec.groups = config.integer("n_group", groups);
  if (spec.groups != 1)
    spec.groups_kept = config.integer("topk_group", kept);
}

ModelRouters mixtral(const Config &config) { return only(config.layers_from(0), shape(config, "num_local_experts")); }

ModelRouters qwen3_moe(const Config &config) {
  RouterSpec spec = shape(config, config.has("num_local_experts") ? "num_local_experts" : "num_experts");
  spec.renormalize = config.flag("norm_topk_prob", false);
  const int step = std::max(config.integer("decoder_sparse_step", 1), 1);
  std::set<int> dense;
  for (const Json &layer : config.list("mlp_only_layers"))
    dense.insert(as_int(layer, "mlp_only_layers"));
  return only(config.layers_where([&](int layer) { return (layer + 1) % step == 0 && !dense.contains(layer); }), spec);
}

ModelRouters deepseek_v3(const Config &config) {
  RouterSpec spec = biased(shape(config, "n_routed_experts"), kSigmoid, config.number("routed_scaling_factor", 2.5));
  spec.renormalize = config.flag("norm_topk_prob", true);
  read_groups(spec, config, 8, 4);
  return only(config.layers_from(config.integer("first_k_dense_replace", 3)), spec);
}

ModelRouters deepseek_v4(const Config &config) {
  const RouterSpec spec = biased(shape(config, "n_routed_experts"), config.word("scoring_func", kSqrtSoftplus),
                                 config.number("routed_scaling_factor", 1.5));
  const Json types = config.list("mlp_layer_types");
  const int leading = config.integer("num_hash_layers", 3);
  const auto is_hash = [&](int layer) {
    return types.empty() ? layer < leading : std::cmp_less(layer, types.size()) && types[layer] == "hash_moe";
  };
  ModelRouters model = only(config.layers_where([&](int layer) { return !is_hash(layer); }), spec);
  if (const std::vector<int> hashed = config.layers_where(is_hash); !hashed.empty())
    model.notes.push_back(cat("the hash layers (", join(hashed, ", "), ") are not covered yet"));
  return model;
}

// As vLLM reads it. transformers ignores score_func, route_norm and the groups.
ModelRouters afmoe(const Config &config) {
  RouterSpec spec =
      biased(shape(config, "num_experts"), config.word("score_func", kSigmoid), config.number("route_scale", 1));
  spec.renormalize = spec.score == kSigmoid && config.flag("route_norm", true);
  read_groups(spec, config, 1, 1);
  return only(config.layers_from(config.integer("num_dense_layers", 1)), spec);
}

// The keys of a config do not determine its maths, so a family is known by name or not at all.
const std::map<std::string, ModelRouters (*)(const Config &)> &families() {
  static const std::map<std::string, ModelRouters (*)(const Config &)> table = {
      {"afmoe", afmoe},     {"deepseek_v3", deepseek_v3}, {"deepseek_v4", deepseek_v4},
      {"mixtral", mixtral}, {"qwen3_moe", qwen3_moe},
  };
  return table;
}

} // namespace

ModelRouters routers_of_config(const Json &config) {
  if (!config.is_object())
    refuse("a config must be a JSON object");
  const std::string type = Config(config).word("model_type", "");
  const auto family = families().find(type);
  if (family == families().end())
    refuse(type.empty() ? "model_type is missing" : cat("model_type ", quote(type), " is not known"),
           " (known: ", join(known_model_types(), ", "),
           "). Describe the router with flags instead: --experts, --top-k, --score, ",
           "--bias, --groups, --groups-kept, --renormalize, --epsilon and --scale");
  ModelRouters model = family->second(Config(config));
  if (model.routers.front().layers.empty())
    refuse("no layer of this model has a top-k router");
  for (const LayerRouter &router : model.routers)
    router.spec.validate();
  return model;
}

ModelRouters routers_of_config_file(const std::filesystem::path &path) {
  const Json config = read_json_file(path);
  return blaming(path.string(), [&] { return routers_of_config(config); });
}

std::vector<std::string> known_model_types() {
  std::vector<std::string> types;
  for (const auto &family : families())
    types.push_back(family.first);
  return types;
}

RouterSpec RouterSpec::from_config(const std::filesystem::path &path) {
  return routers_of_config_file(path).routers.front().spec;
}

} // namespace moegen
