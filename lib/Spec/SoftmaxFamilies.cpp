// Families that score by softmax. A softmax over the K winners is one over all experts, renormalised.
#include <algorithm>

#include "Spec/Families.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

RouterSpec mixtral_shape(const Config &config) { return shape(config, {"num_local_experts", "num_experts"}); }

RouterSpec qwen_shape(const Config &config) { return shape(config, {"num_experts", "num_local_experts"}); }

RouterSpec qwen_spec(const Config &config, bool usually_renormalizes) {
  RouterSpec spec = qwen_shape(config);
  spec.renormalize = config.flag("norm_topk_prob", usually_renormalizes);
  return spec;
}

ModelRouters mixtral(const Config &config) { return one_router(all_layers(config), mixtral_shape(config)); }

ModelRouters jetmoe(const Config &config) {
  return one_router(all_layers(config), mixtral_shape(config),
                    {"each layer uses this router twice: for its attention experts and for its MLP experts"});
}

ModelRouters aria(const Config &config) {
  return one_router(all_layers(config), shape(config, {"moe_num_experts"}, {"moe_topk"}));
}

ModelRouters qwen2_moe(const Config &config) { return one_router(qwen_layers(config), qwen_spec(config, false)); }

ModelRouters qwen3_next(const Config &config) { return one_router(qwen_layers(config), qwen_spec(config, true)); }

ModelRouters qwen3_vl(const Config &config) { return one_router(qwen_layers(config), qwen_shape(config)); }

ModelRouters qwen3_5(const Config &config) { return one_router(all_layers(config), qwen_shape(config)); }

ModelRouters qwen4(const Config &config) { return one_router(all_layers(config), qwen_spec(config, true)); }

ModelRouters olmoe(const Config &config) { return one_router(all_layers(config), qwen_spec(config, false)); }

ModelRouters mellum(const Config &config) { return one_router(sparse_layers(config, 0), qwen_spec(config, true)); }

ModelRouters qwen3_omni(const Config &config) {
  ModelRouters model = qwen3_next(config.section("thinker_config").text());
  if (config.has("talker_config") && config.flag("enable_audio_output", true)) {
    model.routers.push_back(olmoe(config.section("talker_config").text()).routers.front());
    model.notes.emplace_back("the first router is the thinker's and the second the talker's. Each counts its own "
                             "layers, and --layer looks among the thinker's first");
  }
  return model;
}

ModelRouters jamba(const Config &config) {
  RouterSpec spec = qwen_shape(config);
  spec.renormalize = false;
  return one_router(spec.experts > 1 ? jamba_layers(config) : Layers(), spec);
}

ModelRouters dbrx(const Config &config) {
  const Config ffn = config.section("ffn_config");
  RouterSpec spec = shape(ffn, {"moe_num_experts"}, {"moe_top_k"});
  constexpr std::string_view kNorm = "moe_normalize_expert_weights";
  spec.renormalize = !ffn.is_null(kNorm);
  if (const double power = ffn.number(kNorm, 1); power != 1)
    refuse(ffn.path(kNorm), " must be 1 or null, not ", power,
           ": a router can divide by the sum, but by no other norm");
  const int count = config.integer(config.spelling({"n_layers", "num_hidden_layers"}), 1, kMostLayers);
  return one_router(layers_where(count, [](int) { return true; }), spec);
}

// E and K are each a number, or a list with one a layer.
ModelRouters hunyuan(const Config &config) {
  const auto of_each_layer = [&](Spellings keys, int highest) {
    const std::string_view key = config.spelling(keys);
    if (!config.is_list(key))
      return std::vector<int>(layer_count(config), config.integer(key, 1, highest));
    std::vector<int> values;
    for (const Json &entry : per_layer(config, key))
      values.push_back(as_int_within(entry, cat(config.path(key), '[', values.size(), ']'), 1, highest));
    return values;
  };
  const std::vector<int> experts = of_each_layer({"num_experts", "num_local_experts"}, kMostExperts);
  const std::vector<int> top_k = of_each_layer({"moe_topk", "num_experts_per_tok"}, kMostTopK);
  return routers_by_layer(all_layers(config),
                          [&](int layer) { return RouterSpec{.experts = experts[layer], .top_k = top_k[layer]}; });
}

ModelRouters diffusion_gemma(const Config &config) {
  RouterSpec spec = shape(config, {"num_experts"}, {"top_k_experts"});
  spec.expert_scale = true;
  return one_router(all_layers(config), spec);
}

ModelRouters gemma4(const Config &config) {
  if (!config.flag("enable_moe_block", false))
    refuse(config.path("enable_moe_block"), " is not set, so no layer of this model has a router");
  return diffusion_gemma(config);
}

ModelRouters ernie_router(const Config &config, Layers layers) {
  RouterSpec spec = shape(config, {"moe_num_experts", "num_experts"}, {"moe_k", "num_experts_per_tok"});
  spec.bias = Bias::Score;
  // The model divides by max(sum, moe_norm_min). Only a floor that is all but never reached can be left out.
  constexpr double kUsualFloor = 1e-12;
  if (const double floor = config.number("moe_norm_min", kUsualFloor); floor > kUsualFloor)
    refuse(config.path("moe_norm_min"), " must be at most ", kUsualFloor, ", not ", floor,
           ": a router cannot put a floor under the sum of its weights");
  return one_router(std::move(layers), spec);
}

ModelRouters ernie(const Config &config) { return ernie_router(config, ernie_layers(config)); }

ModelRouters ernie_vl(const Config &config) {
  ModelRouters model = ernie_router(config, sparse_layers(config, 1));
  model.notes.emplace_back("each layer uses this router twice, with a gate and a bias for text and others for images");
  return model;
}

ModelRouters longcat(const Config &config) {
  RouterSpec spec = shape(config, {"n_routed_experts", "num_local_experts"}, {"moe_topk", "num_experts_per_tok"});
  const int routed = spec.experts;
  spec.experts += config.is_null("zero_expert_num") ? 0 : config.integer("zero_expert_num", 0, kMostExperts, 256);
  spec.bias = Bias::Score;
  spec.renormalize = false;
  spec.scale = config.factor("routed_scaling_factor", 6);
  // Its num_hidden_layers counts attention blocks, of which a layer has two.
  const int count = config.integer("num_layers", 1, kMostLayers);
  ModelRouters model = one_router(layers_where(count, [](int) { return true; }), spec);
  if (spec.experts > routed)
    model.notes.push_back(cat("ids from ", routed, " on are identity experts, which the caller must deal with"));
  return model;
}

ModelRouters zaya(const Config &config) {
  RouterSpec spec = shape(config, {"num_experts"});
  const int skip = spec.experts++;
  spec.bias = Bias::Score;
  spec.renormalize = false;
  return one_router(all_layers(config), spec,
                    {cat("id ", skip, " means that the token skips the experts: the caller must drop its weight")});
}

ModelRouters gpt_oss(const Config &config) {
  RouterSpec spec = shape(config, {"num_local_experts", "num_experts"}, {"num_experts_per_tok", "experts_per_token"});
  spec.logit_bias = true;
  return one_router(all_layers(config), spec);
}

ModelRouters privacy_filter(const Config &config) {
  ModelRouters model = gpt_oss(config);
  model.notes.emplace_back("the model divides the weights by K and multiplies the experts' output by K, so the scale "
                           "is 1. If your engine does the second, pass 1/K as --scale");
  return model;
}

// As vLLM reads it.
ModelRouters step3(const Config &config) {
  RouterSpec spec = shape(config, {"moe_num_experts"}, {"moe_top_k"});
  spec.renormalize = config.flag("norm_expert_weight", false);
  return one_router(listed_layers(config, "moe_layers_enum"), spec);
}

// As SGLang reads it.
ModelRouters grok(const Config &config) {
  RouterSpec spec = mixtral_shape(config);
  spec.softcap = 30;
  spec.renormalize = false;
  return one_router(all_layers(config), spec);
}

// As vLLM reads it.
ModelRouters minicpm(const Config &config) { return one_router(all_layers(config), shape(config, {"num_experts"})); }

} // namespace

std::vector<ModelFamily> softmax_families() {
  return {
      {{"aria", "aria_text"}, aria},
      {{"dbrx"}, dbrx},
      {{"diffusion_gemma", "diffusion_gemma_text"}, diffusion_gemma},
      {{"ernie4_5_moe"}, ernie},
      {{"ernie4_5_vl_moe", "ernie4_5_vl_moe_text"}, ernie_vl},
      {{"gemma4", "gemma4_text"}, gemma4},
      {{"gpt_oss"}, gpt_oss},
      {{"granitemoe", "granitemoe_swa", "granitemoehybrid", "granitemoeshared", "minimax", "mixtral"}, mixtral},
      {{"grok"}, grok},
      {{"hunyuan_v1_moe"}, hunyuan},
      {{"jamba"}, jamba},
      {{"jetmoe"}, jetmoe},
      {{"longcat_flash", "longcat_flash_ngram"}, longcat},
      {{"mellum"}, mellum},
      {{"minicpm"}, minicpm},
      {{"olmoe", "flex_olmo"}, olmoe},
      {{"openai_privacy_filter"}, privacy_filter},
      {{"qwen2_moe", "qwen3_moe"}, qwen2_moe},
      {{"qwen3_5_moe", "qwen3_5_moe_text"}, qwen3_5},
      {{"qwen3_next"}, qwen3_next},
      {{"qwen3_omni_moe"}, qwen3_omni},
      {{"qwen3_omni_moe_talker_text"}, olmoe},
      {{"qwen3_omni_moe_text", "qwen3_omni_moe_thinker"}, qwen3_next},
      {{"qwen3_vl_moe", "qwen3_vl_moe_text"}, qwen3_vl},
      {{"qwen4_exp", "qwen4_exp_text"}, qwen4},
      {{"step3_text", "step3_vl"}, step3},
      {{"zaya"}, zaya},
  };
}

} // namespace moegen
