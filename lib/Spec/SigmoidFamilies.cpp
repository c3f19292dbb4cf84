// Families that score by sigmoid, or let the config choose, with rules of their own.
#include <algorithm>

#include "Spec/Families.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

Layers after_dense_layers(const Config &config, int usual) {
  return layers_from(config, config.integer("num_dense_layers", 0, kMostLayers, usual));
}

// vLLM and SGLang use groups only if both keys are given.
void read_optional_groups(RouterSpec &spec, const Config &config) {
  if (config.has("topk_group"))
    read_groups(spec, config, 1, std::nullopt);
}

ModelRouters llama4(const Config &config) {
  RouterSpec spec = shape(config, {"num_local_experts"});
  spec.score = kSigmoid;
  spec.renormalize = false;
  return one_router(llama4_layers(config), spec,
                    {"this model's weights multiply the experts' input, not their output"});
}

ModelRouters cohere2(const Config &config) {
  RouterSpec spec = shape(config, {"num_experts"});
  spec.score = config.choice("expert_selection_fn", {kSoftmax, kSigmoid});
  spec.renormalize = spec.score == kSoftmax || config.flag("norm_topk_prob", true);
  return one_router(sparse_layers(config, 0), spec);
}

// transformers does not have it yet. Its keys are Qwen3's, and its maths is not.
ModelRouters kolibri(const Config &config) {
  RouterSpec spec = shape(config, {"num_experts", "num_local_experts"});
  spec.score = kSigmoid;
  spec.bias = Bias::Logit;
  spec.renormalize = config.flag("norm_topk_prob", false);
  return one_router(qwen_layers(config), spec);
}

ModelRouters hy_v3(const Config &config) {
  return one_router(sparse_layers(config, 1),
                    biased_sigmoid(shape(config, {"num_experts", "num_local_experts"}), kTinyEpsilon,
                                   config.factor("router_scaling_factor", 2.826)));
}

// As vLLM reads it. transformers ignores score_func, route_norm and the groups.
ModelRouters afmoe(const Config &config) {
  RouterSpec spec = biased_sigmoid(shape(config, {"num_experts"}), kTinyEpsilon, config.factor("route_scale", 1));
  spec.score = config.choice("score_func", {kSigmoid, kSoftmax});
  spec.renormalize = spec.score == kSigmoid && config.flag("route_norm", true);
  read_groups(spec, config, 1, 1);
  return one_router(after_dense_layers(config, 1), spec);
}

RouterSpec minimax_spec(const Config &config, double scale) {
  config.expect("scoring_func", kSigmoid);
  return biased_sigmoid(shape(config, {"num_local_experts", "num_experts"}), 0, scale);
}

ModelRouters minimax_m2(const Config &config) { return one_router(all_layers(config), minimax_spec(config, 1)); }

ModelRouters minimax_m3(const Config &config) {
  return one_router(sparse_layers(config, 0), minimax_spec(config, config.factor("routed_scaling_factor", 2)));
}

ModelRouters step3p5(const Config &config) {
  config.expect("moe_router_activation", kSigmoid);
  const RouterSpec spec = biased_sigmoid(
      shape(config, {"moe_num_experts", "n_routed_experts", "num_local_experts"}, {"moe_top_k", "num_experts_per_tok"}),
      0, config.factor("moe_router_scaling_factor", 1));
  const bool listed = config.has("moe_layers_enum") && !config.has("mlp_layer_types");
  return one_router(listed ? listed_layers(config, "moe_layers_enum") : sparse_layers(config, 3), spec);
}

ModelRouters laguna(const Config &config) {
  RouterSpec spec = biased_sigmoid(shape(config, {"num_experts"}), 0, config.factor("moe_routed_scaling_factor", 1));
  spec.softcap = std::max(config.number("moe_router_logit_softcapping", 0), 0.0);
  return one_router(sparse_layers(config, 1), spec);
}

ModelRouters lfm2(const Config &config) {
  RouterSpec spec = biased_sigmoid(shape(config, {"num_experts"}), 1e-6, config.factor("routed_scaling_factor", 1));
  spec.renormalize = config.flag("norm_topk_prob", true);
  if (!config.flag("use_expert_bias", true))
    spec.bias = Bias::None;
  return one_router(after_dense_layers(config, 2), spec);
}

// Ling's keys, as vLLM reads them.
RouterSpec ling_spec(const Config &config, Spellings scores, bool usually_biased) {
  RouterSpec spec = shape(config, {"num_experts"});
  spec.score = config.choice("score_function", scores);
  spec.bias = config.flag("moe_router_enable_expert_bias", usually_biased) ? Bias::Score : Bias::None;
  spec.renormalize = config.flag("norm_topk_prob", true);
  spec.epsilon = spec.score == kSigmoid ? kTinyEpsilon : 0;
  spec.scale = config.factor("routed_scaling_factor", 1);
  read_optional_groups(spec, config);
  return spec;
}

ModelRouters bailing(const Config &config) {
  const RouterSpec spec = ling_spec(config, {kSoftmax, kSigmoid}, false);
  if (config.has("score_function") && (spec.score == kSigmoid) != (spec.bias == Bias::Score))
    refuse(config.path("moe_router_enable_expert_bias"), " must be ", spec.score == kSigmoid ? "true" : "false",
           " when score_function is ", spec.score);
  return one_router(sparse_layers(config, std::nullopt), spec);
}

// Two generations share this type. The later one reads none of the keys that choose the maths.
ModelRouters bailing_hybrid(const Config &config) {
  if (!config.has_architecture("BailingMoeV3ForCausalLM")) {
    ModelRouters model = bailing(config);
    model.routers.front().spec.renormalize |= config.is_null("norm_topk_prob");
    return model;
  }
  RouterSpec spec =
      biased_sigmoid(shape(config, {"num_experts"}), kTinyEpsilon, config.factor("routed_scaling_factor", 1));
  read_groups(spec, config, std::nullopt, std::nullopt);
  return one_router(sparse_layers(config, std::nullopt), spec);
}

ModelRouters param2(const Config &config) {
  return one_router(sparse_layers(config, 1), ling_spec(config, {kSigmoid, kSoftmax}, true));
}

// As SGLang reads it. Its period starts at the first sparse layer, and not at 0.
ModelRouters sarvam(const Config &config) {
  RouterSpec spec =
      biased_sigmoid(shape(config, {"num_experts"}), kTinyEpsilon, config.factor("routed_scaling_factor", 2.5));
  spec.score = config.choice("score_function", {kSigmoid, kSoftmax});
  read_optional_groups(spec, config);
  const int dense = config.integer("first_k_dense_replace", 0, kMostLayers, 1);
  const int step = config.integer("moe_layer_freq", 1, kMostLayers, 1);
  return one_router(
      layers_where(layer_count(config), [&](int layer) { return layer >= dense && (layer - dense) % step == 0; }),
      spec);
}

// As vLLM reads it, which has no defaults for these keys.
ModelRouters pangu(const Config &config) {
  RouterSpec spec = shape(config, {"n_routed_experts"});
  spec.score = kSigmoid;
  spec.bias = config.flag("router_enable_expert_bias", false) ? Bias::Score : Bias::None;
  spec.renormalize = as_bool(config.at("norm_topk_prob"), config.path("norm_topk_prob"));
  spec.scale = as_number(config.at("routed_scaling_factor"), config.path("routed_scaling_factor"));
  return one_router(sparse_layers(config, std::nullopt), spec);
}

} // namespace

std::vector<ModelFamily> sigmoid_families() {
  return {
      {{"afmoe"}, afmoe},
      {{"bailing_hybrid"}, bailing_hybrid},
      {{"bailing_moe"}, bailing},
      {{"cohere2_moe"}, cohere2},
      {{"hy_v3"}, hy_v3},
      {{"kolibri1"}, kolibri},
      {{"laguna"}, laguna},
      {{"lfm2_moe"}, lfm2},
      {{"llama4", "llama4_text"}, llama4},
      {{"minimax_m2"}, minimax_m2},
      {{"minimax_m3_vl", "minimax_m3_vl_text"}, minimax_m3},
      {{"openpangu", "pangu_ultra_moe"}, pangu},
      {{"param2moe"}, param2},
      {{"sarvam_mla", "sarvam_moe"}, sarvam},
      {{"step3p5", "step3p7"}, step3p5},
  };
}

} // namespace moegen
