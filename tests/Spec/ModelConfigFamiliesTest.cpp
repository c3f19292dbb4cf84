#include <set>

#include "Common/Assertions.h"
#include "Spec/ModelConfig.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

// A model of six layers. Where a case does not say otherwise, it has 16 experts and picks two.
struct Case {
  std::string model_types;
  std::string keys;
  std::string layers;
  std::string spec = {};
};

constexpr const char *kLocal = R"("num_local_experts": 16, "num_experts_per_tok": 2)";
constexpr const char *kPlain = R"("num_experts": 16, "num_experts_per_tok": 2)";
constexpr const char *kRouted = R"("n_routed_experts": 16, "num_experts_per_tok": 2)";
constexpr const char *kStep = R"("moe_num_experts": 16, "moe_top_k": 2)";

constexpr const char *kRaw = R"("renormalize": false)";
constexpr const char *kBiased = R"("score": "sigmoid", "bias": "score")";
constexpr const char *kV3 = R"("score": "sigmoid", "bias": "score", "epsilon": 1e-20)";
constexpr const char *kV4 = R"("score": "sqrtsoftplus", "bias": "score", "epsilon": 1e-20, "scale": 1.5)";

template <class... Members> std::string with(const Members &...members) {
  return join(std::vector<std::string>{members...}, ", ");
}

std::vector<Case> softmax_cases() {
  return {
      {"mixtral minimax granitemoe granitemoe_swa granitemoehybrid granitemoeshared jetmoe", kLocal, "0-5"},
      {"mixtral minicpm qwen3_next qwen4_exp qwen4_exp_text mellum cohere2_moe", kPlain, "0-5"},
      {"qwen2_moe qwen3_moe olmoe flex_olmo", kPlain, "0-5", kRaw},
      {"qwen3_moe olmoe", with(kLocal, R"("norm_topk_prob": true)"), "0-5"},
      {"qwen3_next qwen4_exp mellum", with(kPlain, R"("norm_topk_prob": false)"), "0-5", kRaw},
      {"qwen3_next qwen3_vl_moe", with(kPlain, R"("decoder_sparse_step": 2, "mlp_only_layers": [3])"), "1, 5"},
      {"qwen3_5_moe qwen3_5_moe_text qwen3_vl_moe_text", with(kPlain, R"("norm_topk_prob": false)"), "0-5"},
      {"qwen3_omni_moe", cat(R"("thinker_config": {"text_config": {"num_hidden_layers": 2, )", kPlain, "}}"), "0-1"},
      {"qwen3_omni_moe_text qwen3_omni_moe_thinker", with(kPlain, R"("mlp_only_layers": [3])"), "0-2, 4-5"},
      {"qwen3_omni_moe_talker_text", with(kPlain, R"("mlp_only_layers": [3])"), "0-5", kRaw},
      {"aria aria_text", R"("moe_num_experts": 16, "moe_topk": 2)", "0-5"},
      {"jamba", kPlain, "1, 3, 5", kRaw},
      {"jamba", with(kPlain, R"("expert_layer_period": 3, "expert_layer_offset": 0)"), "0, 3", kRaw},
      {"dbrx", cat(R"("ffn_config": {)", kStep, '}'), "0-5"},
      {"dbrx", cat(R"("ffn_config": {"moe_normalize_expert_weights": null, )", kStep, '}'), "0-5", kRaw},
      {"hunyuan_v1_moe", R"("num_experts": 16, "moe_topk": [1, 2, 2, 2, 1, 2])", "1-3, 5"},
      {"gemma4 gemma4_text diffusion_gemma diffusion_gemma_text",
       R"("enable_moe_block": true, "num_experts": 16, "top_k_experts": 2)", "0-5", R"("expert_scale": true)"},
      {"ernie4_5_moe ernie4_5_vl_moe ernie4_5_vl_moe_text", R"("moe_num_experts": 16, "moe_k": 2)", "1-5",
       R"("bias": "score")"},
      {"ernie4_5_moe", with(kPlain, R"("moe_layer_start_index": 0, "moe_layer_end_index": 3, "moe_layer_interval": 2)"),
       "1, 3", R"("bias": "score")"},
      {"longcat_flash longcat_flash_ngram",
       R"("num_layers": 3, "n_routed_experts": 12, "zero_expert_num": 4, "moe_topk": 2)", "0-2",
       with(kRaw, R"("bias": "score", "scale": 6)")},
      {"zaya", R"("num_experts": 15, "num_experts_per_tok": 2)", "0-5", with(kRaw, R"("bias": "score")")},
      {"gpt_oss openai_privacy_filter", kLocal, "0-5", R"("logit_bias": true)"},
      {"step3_text step3_vl", with(kStep, R"("moe_layers_enum": "2, 3,4")"), "2-4", kRaw},
      {"grok", kLocal, "0-5", with(kRaw, R"("softcap": 30)")},
  };
}

std::vector<Case> deepseek_cases() {
  const std::string groups = R"("n_group": 4, "topk_group": 3)";
  const std::string grouped = R"("groups": 4, "groups_kept": 3)";
  return {
      {"deepseek_v2", with(kRouted, groups, R"("norm_topk_prob": true)"), "0-5", kRaw},
      {"deepseek_v2 deepseek_ocr2 deepseek_ocr2_text",
       with(kRouted, groups, R"("topk_method": "group_limited_greedy", "first_k_dense_replace": 1)"), "1-5",
       with(kRaw, grouped, R"("group_top": 1)")},
      {"deepseek_v2", with(kRouted, R"("first_k_dense_replace": 1, "moe_layer_freq": 2)"), "2, 4", kRaw},
      {"mistral4", with(kRouted, groups), "0-5", with(R"("epsilon": 1e-20, "group_top": 2)", grouped)},
      {"deepseek_v3 deepseek_v32 kimi_k2", kRouted, "3-5", with(kV3, R"("scale": 2.5, "groups": 8, "groups_kept": 4)")},
      {"deepseek_v3 glm4_moe", with(kRouted, groups, R"("first_k_dense_replace": 2, "routed_scaling_factor": 2)"),
       "2-5", with(kV3, grouped, R"("scale": 2)")},
      {"deepseek_v3", with(kRouted, R"("n_group": null, "norm_topk_prob": null, "routed_scaling_factor": null)"), "3-5",
       with(kV3, kRaw)},
      {"kimi_k25", cat(R"("text_config": {"num_hidden_layers": 5, "n_group": 1, )", kRouted, '}'), "3-4",
       with(kV3, R"("scale": 2.5)")},
      {"mistral3", cat(R"("text_config": {"model_type": "mistral4", "num_hidden_layers": 2, )", kRouted, '}'), "0-1",
       R"("epsilon": 1e-20)"},
      {"axk1", kRouted, "1-5", with(kV3, R"("scale": 2.5, "groups": 8, "groups_kept": 4)")},
      {"axk2 exaone_moe", kPlain, "1-5", with(kV3, R"("scale": 2.5)")},
      {"dots1", kRouted, "0-5", with(kV3, kRaw)},
      {"glm4_moe glm4v_moe glm4v_moe_text mimo_v2_flash", kRouted, "1-5", kV3},
      {"mimo_v2_flash", with(kRouted, R"("moe_layer_freq": [0, 0, 1, 1, 0, 1])"), "2-3, 5", kV3},
      {"glm4_moe_lite", kRouted, "1-5", with(kV3, R"("scale": 1.8)")},
      {"glm5_next glm5_next_text glm_moe_dsa", kRouted, "3-5", with(kV3, R"("scale": 2.5)")},
      {"glm_moe_dsa",
       with(kRouted, R"("mlp_layer_types": ["sparse", "dense", "dense", "dense", "sparse", "dense", "sparse"])"),
       "0, 4", with(kV3, R"("scale": 2.5)")},
      {"hy_v4", kRouted, "1-5", with(kV3, R"("scale": 2.827)")},
      {"solar_open", kRouted, "0-5", kV3},
      {"kimi_linear kimi_k3",
       R"("num_experts": 16, "num_experts_per_token": 2, "top_k": 50, "num_expert_group": 4, "topk_group": 3,
          "moe_renormalize": false)",
       "1-5", with(kV3, grouped, kRaw, R"("scale": 2.446)")},
      {"nemotron_h", with(kRouted, R"("n_groups": 8, "hybrid_override_pattern": "ME*E-MEE")"), "1, 3, 6-7", kV3},
      {"nemotron_h", with(kRouted, R"("layers_block_type": ["mamba", "moe", "attention", "moe"])"), "1, 3", kV3},
      {"deepseek_v4 deepseek_ref", with(kRouted, groups, R"("routed_scaling_factor": 1.5)"), "3-5", kV4},
      {"deepseek_v41 deepseek_v41_text", with(kRouted, R"("gate_temp": 4)"), "0-5",
       with(kV4, R"("logit_scale": 0.25)")},
      {"deepseek_v41",
       R"("vision_config": {"num_hidden_layers": 32},
          "text_config": {"num_hidden_layers": 2, "n_routed_experts": 16, "num_experts_per_tok": 1})",
       "0-1", with(kV4, R"("vl_bias": "mask", "top_k": 1)", kRaw)},
  };
}

std::vector<Case> sigmoid_cases() {
  const std::string ling = with(kPlain, R"("first_k_dense_replace": 2)");
  return {
      {"llama4 llama4_text", with(kLocal, R"("interleave_moe_layer_step": 2)"), "1, 3, 5",
       with(kRaw, R"("score": "sigmoid")")},
      {"llama4_text", with(kLocal, R"("moe_layers": [4, 0])"), "0, 4", with(kRaw, R"("score": "sigmoid")")},
      {"cohere2_moe", with(kPlain, R"("expert_selection_fn": "sigmoid", "norm_topk_prob": false)"), "0-5",
       with(kRaw, R"("score": "sigmoid")")},
      {"cohere2_moe", with(kPlain, R"("norm_topk_prob": false)"), "0-5"},
      {"kolibri1", kPlain, "0-5", with(kRaw, R"("score": "sigmoid", "bias": "logit")")},
      {"hy_v3", kPlain, "1-5", with(kV3, R"("scale": 2.826)")},
      {"afmoe", with(kPlain, R"("num_dense_layers": 3, "route_scale": 2.448)"), "3-5", with(kV3, R"("scale": 2.448)")},
      {"afmoe", with(kPlain, R"("score_func": "softmax")"), "1-5", with(kRaw, R"("bias": "score", "epsilon": 1e-20)")},
      {"minimax_m2", kLocal, "0-5", kBiased},
      {"minimax_m3_vl minimax_m3_vl_text", kLocal, "0-5", with(kBiased, R"("scale": 2)")},
      {"step3p5 step3p7", with(kStep, R"("moe_router_scaling_factor": 3)"), "3-5", with(kBiased, R"("scale": 3)")},
      {"step3p5", with(kStep, R"("moe_layers_enum": "1,2")"), "1-2", kBiased},
      {"laguna", with(kPlain, R"("moe_router_logit_softcapping": 20, "moe_routed_scaling_factor": 3)"), "1-5",
       with(kBiased, R"("softcap": 20, "scale": 3)")},
      {"lfm2_moe", kPlain, "2-5", with(kBiased, R"("epsilon": 1e-6)")},
      {"lfm2_moe", with(kPlain, R"("use_expert_bias": false)"), "2-5", R"("score": "sigmoid", "epsilon": 1e-6)"},
      {"bailing_moe bailing_hybrid", with(ling, R"("n_group": 4)"), "2-5"},
      {"bailing_moe bailing_hybrid",
       with(ling,
            R"("score_function": "sigmoid", "moe_router_enable_expert_bias": true, "n_group": 4, "topk_group": 2)"),
       "2-5", with(kV3, R"("groups": 4, "groups_kept": 2)")},
      {"bailing_hybrid", with(ling, R"("norm_topk_prob": null)"), "2-5"},
      {"bailing_hybrid", with(ling, R"("architectures": ["BailingMoeV3ForCausalLM"], "n_group": 1)"), "2-5", kV3},
      {"param2moe", kPlain, "1-5", kV3},
      {"sarvam_mla sarvam_moe", with(kPlain, R"("moe_layer_freq": 2)"), "1, 3, 5", with(kV3, R"("scale": 2.5)")},
      {"openpangu pangu_ultra_moe",
       with(kRouted, R"("first_k_dense_replace": 3, "norm_topk_prob": true, "routed_scaling_factor": 2.5)"), "3-5",
       R"("score": "sigmoid", "scale": 2.5)"},
  };
}

void expect_routers(const std::vector<Case> &cases) {
  for (const Case &one : cases) {
    Json spec = {{"experts", 16}, {"top_k", 2}};
    spec.update(parse_json(cat('{', one.spec, '}')));
    for (const std::string &type : split(one.model_types, ' ')) {
      SCOPED_TRACE(cat(type, ": ", one.keys));
      Json config = {{"model_type", type}, {"num_hidden_layers", 6}};
      config.update(parse_json(cat('{', one.keys, '}')));
      const LayerRouter router = routers_of_config(config).routers.at(0);
      EXPECT_EQ(ranges(router.layers), one.layers);
      EXPECT_EQ(router.spec.to_json(), RouterSpec::from_json(spec.dump()).to_json());
    }
  }
}

TEST(ModelFamilies, Softmax) { expect_routers(softmax_cases()); }
TEST(ModelFamilies, DeepSeek) { expect_routers(deepseek_cases()); }
TEST(ModelFamilies, Sigmoid) { expect_routers(sigmoid_cases()); }

TEST(ModelFamilies, EachKnownTypeHasACase) {
  std::set<std::string> tested;
  for (const std::vector<Case> &cases : {softmax_cases(), deepseek_cases(), sigmoid_cases()})
    for (const Case &one : cases)
      for (const std::string &type : split(one.model_types, ' '))
        tested.insert(type);
  for (const std::string &type : known_model_types())
    EXPECT_TRUE(tested.contains(type)) << type;
}

} // namespace
} // namespace moegen::test
