// DeepSeek's routers, and the families that took one of them over with other defaults.
#include "Spec/Families.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

RouterSpec deepseek_shape(const Config &config) {
  return shape(config, {"n_routed_experts", "num_local_experts", "num_experts"});
}

ModelRouters v2_router(const Config &config, Layers layers) {
  config.expect("scoring_func", kSoftmax);
  RouterSpec spec = deepseek_shape(config);
  spec.renormalize = false;
  spec.scale = config.factor("routed_scaling_factor", 1);
  if (config.choice("topk_method", {"greedy", "group_limited_greedy"}) != "greedy")
    read_groups(spec, config, std::nullopt, std::nullopt);
  return one_router(std::move(layers), spec);
}

ModelRouters deepseek_v2(const Config &config) { return v2_router(config, sparse_layers(config, 0)); }

ModelRouters deepseek_ocr2(const Config &config) { return v2_router(config, sparse_layers(config, std::nullopt)); }

ModelRouters mistral4(const Config &config) {
  RouterSpec spec = deepseek_shape(config);
  spec.renormalize = config.flag("norm_topk_prob", true);
  spec.epsilon = kTinyEpsilon;
  spec.scale = config.factor("routed_scaling_factor", 1);
  read_groups(spec, config, 1, 1);
  if (spec.groups > 1)
    spec.group_top = 2;
  return one_router(sparse_layers(config, 0), spec);
}

// DeepSeek-V3's router. The members are a family's defaults.
struct V3Rule {
  double scale = 1;
  int groups = 1;
  int groups_kept = 1;
  int dense_layers = 1;
  bool renormalize = true;

  [[nodiscard]] ModelRouters on(const Config &config, Layers layers) const {
    RouterSpec spec =
        biased_sigmoid(deepseek_shape(config), kTinyEpsilon, config.factor("routed_scaling_factor", scale));
    spec.renormalize = config.flag("norm_topk_prob", renormalize);
    read_groups(spec, config, groups, groups_kept);
    return one_router(std::move(layers), spec);
  }

  ModelRouters operator()(const Config &config) const { return on(config, sparse_layers(config, dense_layers)); }
};

// transformers ignores these two keys and the engines follow them, so other values have no one meaning.
ModelRouters deepseek_v3(const Config &config) {
  config.expect("scoring_func", kSigmoid);
  config.expect("topk_method", "noaux_tc");
  return V3Rule{.scale = 2.5, .groups = 8, .groups_kept = 4, .dense_layers = 3}(config);
}

ModelRouters nemotron_h(const Config &config) { return V3Rule{}.on(config, nemotron_layers(config)); }

ModelRouters axk2(const Config &config) {
  ModelRouters model = V3Rule{.scale = 2.5}(config);
  if (drops_groups(model.routers.front().spec))
    model.notes.emplace_back("transformers gives the experts of dropped groups the key 0, and this router leaves them "
                             "out. The two differ only if a winner's key is not positive");
  return model;
}

ModelRouters kimi_linear(const Config &config) {
  config.expect("moe_router_activation_func", kSigmoid);
  RouterSpec spec = biased_sigmoid(
      shape(config, {"num_experts", "num_local_experts"}, {"num_experts_per_token", "num_experts_per_tok"}),
      kTinyEpsilon, config.factor("routed_scaling_factor", 2.446));
  spec.renormalize = config.flag(config.spelling({"moe_renormalize", "norm_topk_prob"}), true);
  read_groups(spec, config, 1, 1, {"num_expert_group", "n_group"});
  return one_router(sparse_layers(config, 1), spec);
}

RouterSpec v4_spec(const Config &config) {
  RouterSpec spec = deepseek_shape(config);
  spec.score = config.choice("scoring_func", {kSqrtSoftplus, kSigmoid, kSoftmax});
  spec.bias = Bias::Score;
  spec.epsilon = kTinyEpsilon;
  spec.scale = config.factor("routed_scaling_factor", 1.5);
  return spec;
}

// As vLLM tells it.
bool has_vision(const Config &config) {
  const Config whole = config.whole();
  const int layers = config.integer("vision_n_layers", 0, kMostLayers, 0);
  if (whole.has("vision_config"))
    return whole.section("vision_config").integer("num_hidden_layers", 0, kMostLayers, layers) > 0;
  return layers > 0;
}

ModelRouters deepseek_v4(const Config &config) {
  RouterSpec ranked = v4_spec(config);
  if (has_vision(config))
    ranked.vl_bias = VlBias::TokenRange;
  // Image rows leave the table for a top-k, which is all that a hash layer needs a bias for.
  RouterSpec hashed = ranked;
  hashed.select = Select::Table;
  if (ranked.vl_bias == VlBias::None)
    hashed.bias = Bias::None;

  ModelRouters model;
  if (config.has("mlp_layer_types")) {
    const auto layers = [&](std::string_view kind) {
      return layers_of_kind(config, "mlp_layer_types", kind, {"hash_moe", "moe"});
    };
    model.routers = {{layers("moe"), ranked}, {layers("hash_moe"), hashed}};
  } else {
    const int leading = config.integer("num_hash_layers", 0, kMostLayers, 3);
    model.routers = {{layers_from(config, leading), ranked},
                     {layers_where(layer_count(config), [&](int layer) { return layer < leading; }), hashed}};
  }
  if (const Layers &layers = model.routers.back().layers; !layers.empty())
    model.notes.push_back(cat("the hash layers (", ranges(layers), ") have their own router, which --layer picks"));
  return model;
}

// Some copies of DeepSeek-V4 have this type. The default scale would be wrong for one of its two sizes.
ModelRouters deepseek_ref(const Config &config) {
  if (!config.has("routed_scaling_factor"))
    refuse("routed_scaling_factor is missing from this copy of DeepSeek-V4. Add it (1.5 for Flash, 2.5 for Pro), or "
           "use --model deepseek-v4-flash or --model deepseek-v4-pro");
  return deepseek_v4(config);
}

// transformers does not have it yet. The temperature and the mask are those of DeepSeek's own code.
ModelRouters deepseek_v41(const Config &config) {
  RouterSpec spec = v4_spec(config);
  const double temperature = config.factor("gate_temp", 1);
  if (temperature <= 0)
    refuse(config.path("gate_temp"), " must be positive, not ", temperature);
  spec.logit_scale = 1 / temperature;
  spec.renormalize = config.flag("norm_topk_prob", true) && spec.top_k > 1;
  if (has_vision(config))
    spec.vl_bias = VlBias::Mask;
  ModelRouters model = one_router(all_layers(config), spec);
  const auto of_draft = [&](std::string_view key, int otherwise) {
    const int value = config.integer(key, 0, kMostExperts, 0);
    return value == 0 ? otherwise : value;
  };
  const int experts = of_draft("dspark_n_routed_experts", spec.experts);
  const int top_k = of_draft("dspark_num_experts_per_tok", spec.top_k);
  if (experts != spec.experts || top_k != spec.top_k)
    model.notes.push_back(
        cat("the draft layers are left out. For theirs, add --experts ", experts, " --top-k ", top_k));
  return model;
}

} // namespace

std::vector<ModelFamily> deepseek_families() {
  return {
      {{"deepseek_v2"}, deepseek_v2},
      {{"deepseek_ocr2", "deepseek_ocr2_text"}, deepseek_ocr2},
      {{"mistral4"}, mistral4},

      {{"deepseek_v3", "deepseek_v32", "kimi_k2"}, deepseek_v3},
      {{"axk1"}, V3Rule{.scale = 2.5, .groups = 8, .groups_kept = 4}},
      {{"axk2"}, axk2},
      {{"dots1"}, V3Rule{.dense_layers = 0, .renormalize = false}},
      {{"exaone_moe"}, V3Rule{.scale = 2.5}},
      {{"glm4_moe", "glm4v_moe", "glm4v_moe_text", "mimo_v2_flash"}, V3Rule{}},
      {{"glm4_moe_lite"}, V3Rule{.scale = 1.8}},
      {{"glm5_next", "glm5_next_text", "glm_moe_dsa"}, V3Rule{.scale = 2.5, .dense_layers = 3}},
      {{"hy_v4"}, V3Rule{.scale = 2.827}},
      {{"kimi_k3", "kimi_linear"}, kimi_linear},
      {{"nemotron_h"}, nemotron_h},
      {{"solar_open"}, V3Rule{.dense_layers = 0}},

      {{"deepseek_v4"}, deepseek_v4},
      {{"deepseek_ref"}, deepseek_ref},
      {{"deepseek_v41", "deepseek_v41_text"}, deepseek_v41},
  };
}

} // namespace moegen
