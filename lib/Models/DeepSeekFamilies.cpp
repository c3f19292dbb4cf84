// DeepSeek-V3's router, the families that took it over with other defaults, and the list of all of DeepSeek's kin.
#include "Models/DeepSeekFamilies.h"

#include "Support/Errors.h"

namespace moegen {
namespace {

// Whether scoring_func and topk_method choose a family's score and bias.
enum class Keys : std::uint8_t {
  Ignored,
  Followed,
  // vLLM follows them, and its defaults are DeepSeek-V2's.
  FollowedAsAPair,
};

// A config with neither key is as transformers writes it, and its checkpoint has a bias that vLLM could not load.
void check_pair(const Config &config) {
  const bool has_method = config.has("topk_method") || config.is_null("topk_method");
  if (has_method)
    config.require("scoring_func", "score", "beside topk_method, vLLM takes softmax, and transformers sigmoid");
  else if (config.has("scoring_func"))
    config.require("topk_method", "bias", "beside scoring_func, vLLM takes no bias, and transformers takes one");
}

// The members are a family's defaults.
struct V3Rule {
  Keys keys = Keys::Ignored;
  double scale = 1;
  int groups = 1;
  int groups_kept = 1;
  int dense_layers = 1;
  bool renormalize = true;

  [[nodiscard]] RouterSpec ungrouped(const Config &config) const {
    RouterSpec spec =
        biased_sigmoid(deepseek_shape(config), kTinyEpsilon, config.factor("routed_scaling_factor", scale));
    spec.renormalize = config.flag("norm_topk_prob", renormalize);
    if (keys == Keys::FollowedAsAPair)
      check_pair(config);
    if (keys != Keys::Ignored) {
      spec.score = config.choice("scoring_func", {kSigmoid, kSoftmax});
      read_bias(spec, config);
    }
    return spec;
  }

  [[nodiscard]] RouterSpec spec(const Config &config) const {
    RouterSpec grouped = ungrouped(config);
    read_groups(grouped, config, groups, groups_kept);
    return grouped;
  }

  ModelRouters operator()(const Config &config) const {
    return with_pruning(config, sparse_layers(config, dense_layers), spec(config));
  }
};

ModelRouters axk2(const Config &config) {
  RouterSpec spec = V3Rule{.scale = 2.5}.ungrouped(config);
  read_groups(spec, config, 1, std::nullopt);
  spec.zero_dropped_groups = drops_groups(spec);
  return with_pruning(config, sparse_layers(config, 1), spec);
}

ModelRouters beam(const Config &config) {
  RouterSpec spec = V3Rule{}.ungrouped(config);
  spec.scale = stated_scale(config, "vLLM takes 1, and transformers and SGLang 2.5");
  if (!config.is_null("n_group") && !config.is_null("topk_group")) {
    constexpr std::string_view kWhy = "vLLM takes no groups, and transformers and SGLang keep 4 of 8";
    config.require("n_group", "groups", kWhy);
    config.require("n_group", "groups_kept", kWhy);
    read_groups(spec, config, 1, 1);
    if (spec.groups > 1) {
      config.require("topk_group", "groups_kept", kWhy);
      if (!config.has("topk_group"))
        spec.groups_kept.reset();
    }
  }
  return with_pruning(config, sparse_layers(config, 3), spec);
}

ModelRouters dots3_note(const Config &config) {
  RouterSpec spec = V3Rule{.keys = Keys::FollowedAsAPair}.spec(config);
  spec.scale = stated_scale(config, "vLLM takes 2.5, and transformers and SGLang 1");
  ModelRouters model = with_pruning(config, sparse_layers(config, 1), spec);
  if (config.whole().has("vision_config"))
    model.notes.emplace_back("the vision tower's routers are left out. For those, give vision_config as a config of "
                             "its own, with the model_type dots3_note_vision_encoder");
  return model;
}

// is_moe_layer is SGLang's spelling.
ModelRouters exaone(const Config &config) {
  const V3Rule rule{.scale = 2.5};
  if (config.has("mlp_layer_types") || !config.has("is_moe_layer"))
    return rule(config);
  const Json sparse = per_layer(config, "is_moe_layer");
  const Layers layers = layers_where(layer_count(config), [&](int layer) {
    return as_bool(sparse[layer], cat(config.path("is_moe_layer"), '[', layer, ']'));
  });
  return with_pruning(config, layers, rule.spec(config));
}

// Only vLLM follows the score and use_grouped_topk, and only SGLang topk_method.
ModelRouters kimi_linear(const Config &config) {
  RouterSpec spec =
      biased_sigmoid(shape(config, {"num_experts", "num_local_experts", "n_routed_experts"},
                           {"num_experts_per_token", "num_experts_per_tok"}),
                     kTinyEpsilon, stated_scale(config, "vLLM and SGLang take 1, and transformers 2.446"));
  spec.score = config.choice("moe_router_activation_func", {kSigmoid, kSoftmax});
  read_bias(spec, config);
  const bool cleared = config.is_null("moe_renormalize") || config.is_null("norm_topk_prob");
  spec.renormalize = config.flag(config.spelling({"moe_renormalize", "norm_topk_prob"}), !cleared);
  read_groups(spec, config, 1, 1, {"num_expert_group", "n_group"});
  if (!config.flag("use_grouped_topk", true))
    clear_groups(spec);
  return with_pruning(config, sparse_layers(config, 1), spec);
}

// SGLang follows both keys, but with a bias its score is a sigmoid whatever the config says, as the others' is.
RouterSpec mimo_spec(const Config &config) {
  RouterSpec spec = V3Rule{.keys = Keys::Followed}.spec(config);
  if (spec.bias != Bias::None && spec.score != kSigmoid)
    config.dispute("score", "scoring_func", "is softmax, but with a bias every source takes a sigmoid");
  return spec;
}

ModelRouters mimo_v2_flash(const Config &config) {
  return with_pruning(config, sparse_layers(config, 1), mimo_spec(config));
}

ModelRouters mimo_v2(const Config &config) {
  if (config.factor("routed_scaling_factor", 1) != 1)
    config.dispute("scale", "routed_scaling_factor",
                   "is not 1, but neither vLLM nor SGLang scales this family's weights");
  return mimo_v2_flash(config);
}

// The engines' configs of this family say greedy by default, and its router has a bias all the same.
ModelRouters minicpm5(const Config &config) {
  topk_method(config, "greedy");
  return V3Rule{.scale = 3.66}(config);
}

} // namespace

RouterSpec deepseek_shape(const Config &config) {
  return shape(config, {"n_routed_experts", "num_local_experts", "num_experts"});
}

std::string topk_method(const Config &config, std::string_view usual) {
  if (!config.has("topk_method"))
    return std::string(config.is_null("topk_method") ? "" : usual);
  // DeepSeek-V2's own config class spells its default "gready", and configs that it saved do too.
  if (config.word("topk_method", usual) == "gready")
    return "greedy";
  return config.choice("topk_method", {kBiasedMethod, "greedy", "group_limited_greedy"});
}

void read_bias(RouterSpec &spec, const Config &config) {
  spec.bias = topk_method(config, kBiasedMethod) == kBiasedMethod ? Bias::Score : Bias::None;
}

void clear_groups(RouterSpec &spec) {
  spec.groups = 1;
  spec.groups_kept.reset();
}

double stated_scale(const Config &config, std::string_view defaults) {
  config.require("routed_scaling_factor", "scale", defaults);
  return config.factor("routed_scaling_factor", 1);
}

ModelRouters with_pruning(const Config &config, const Layers &layers, const RouterSpec &spec) {
  constexpr std::string_view kKey = "n_routed_experts_per_layer";
  if (!config.has(kKey))
    return one_router(layers, spec);
  const Json counts = per_layer(config, kKey);
  return routers_by_layer(layers, [&](int layer) {
    RouterSpec pruned = spec;
    pruned.experts = as_int_within(counts[layer], cat(config.path(kKey), '[', layer, ']'), 1, kMostExperts);
    return pruned;
  });
}

std::vector<ModelFamily> deepseek_families() {
  return {
      {{"deepseek", "deepseek_v2", "deepseek_vl_v2", "dots_vlm", "kimi_vl"}, deepseek_v2},
      {{"deepseek_ocr", "deepseek_ocr2", "deepseek_ocr2_text"}, deepseek_v2},
      {{"unlimited-ocr", "unlimited_ocr", "unlimited_ocr_text"}, unlimited_ocr},
      {{"mistral4"}, mistral4},
      {{"mistral_large4", "mistral_large4_text"}, mistral_large4},

      {{"deepseek_v3", "deepseek_v32", "kimi_k2"},
       V3Rule{.keys = Keys::FollowedAsAPair, .scale = 2.5, .groups = 8, .groups_kept = 4, .dense_layers = 3}},
      {{"axk1"}, V3Rule{.scale = 2.5, .groups = 8, .groups_kept = 4}},
      {{"axk2"}, axk2},
      {{"beam"}, beam},
      {{"dots1"}, V3Rule{.dense_layers = 0, .renormalize = false}},
      {{"dots3_note", "dots3_note_text"}, dots3_note},
      {{"dots3_note_vision_encoder"}, dots3_vision},
      {{"exaone_moe"}, exaone},
      {{"gigachat3_5", "gigachat4"}, V3Rule{.keys = Keys::Followed, .scale = 2.5}},
      {{"glm4_moe", "glm4v_moe", "glm4v_moe_text"}, V3Rule{}},
      {{"glm4_moe_lite"}, V3Rule{.scale = 1.8}},
      {{"glm5_next", "glm5_next_text"}, V3Rule{.keys = Keys::Followed, .scale = 2.5, .dense_layers = 3}},
      {{"glm_moe_dsa"}, V3Rule{.keys = Keys::FollowedAsAPair, .scale = 2.5, .dense_layers = 3}},
      {{"hy_v4", "hy_v4_vl", "hy_v4_vl_text"}, V3Rule{.scale = 2.827}},
      {{"kimi_k3", "kimi_k31", "kimi_linear"}, kimi_linear},
      {{"mimo_v2"}, mimo_v2},
      {{"mimo_v2_flash"}, mimo_v2_flash},
      {{"minicpm5_moe"}, minicpm5},
      {{"nemotron_h", "nemotron_h_puzzle"}, nemotron_h},
      {{"nemotron4", "nemotron4_text", "nemotron_shortcut"}, nemotron_shortcut},
      {{"solar_open"}, V3Rule{.dense_layers = 0}},
      {{"xing4_0"}, V3Rule{.keys = Keys::Followed, .scale = 2, .dense_layers = 0}},

      {{"deepseek_ref", "deepseek_v4"}, deepseek_v4},
      {{"deepseek_v41", "deepseek_v41_text"}, deepseek_v41},
  };
}

} // namespace moegen
