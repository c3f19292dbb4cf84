#include <set>

#include "Models/ConfigCases.h"
#include "Models/Families.h"

namespace moegen::test {
namespace {

constexpr const char *kRouted = R"("n_routed_experts": 16, "num_experts_per_tok": 2)";
constexpr const char *kPlain = R"("num_experts": 16, "num_experts_per_tok": 2)";
constexpr const char *kKimi = R"("num_experts": 16, "num_experts_per_token": 2, "top_k": 50)";
constexpr const char *kGroups = R"("n_group": 4, "topk_group": 3)";
constexpr const char *kTriple = R"("routed_scaling_factor": 3)";
constexpr const char *kNoAux = R"("topk_method": "noaux_tc")";
constexpr const char *kPattern = R"("hybrid_override_pattern": "ME*E")";
constexpr const char *kShortcuts =
    R"("layer_types": ["mlp", "shortcut_moe_gdp", "linear_attention", "shortcut_moe_attn", "mlp", "mlp"])";

constexpr const char *kRaw = R"("renormalize": false)";
constexpr const char *kGrouped = R"("groups": 4, "groups_kept": 3)";
constexpr const char *kTripled = R"("scale": 3)";
constexpr const char *kTiny = R"("epsilon": 1e-20)";
constexpr const char *kV3 = R"("score": "sigmoid", "bias": "score", "epsilon": 1e-20)";
constexpr const char *kV4 = R"("score": "sqrtsoftplus", "bias": "score", "epsilon": 1e-20, "scale": 3)";

std::vector<ConfigCase> defaults() {
  return {
      {"deepseek deepseek_v2 deepseek_vl_v2 deepseek_ocr deepseek_ocr2 deepseek_ocr2_text dots_vlm kimi_vl", kRouted,
       "0-5", kRaw},
      {"unlimited-ocr unlimited_ocr unlimited_ocr_text", kRouted, "1-5", kRaw},
      {"mistral4", with(kRouted, kGroups), "0-5", with(kTiny, kGrouped, R"("group_top": 2)")},
      {"mistral_large4 mistral_large4_text", kPlain, "1-5", kTiny},
      {"deepseek_v3 deepseek_v32 kimi_k2", kRouted, "3-5", with(kV3, R"("scale": 2.5, "groups": 8, "groups_kept": 4)")},
      {"axk1", kRouted, "1-5", with(kV3, R"("scale": 2.5, "groups": 8, "groups_kept": 4)")},
      {"axk2 exaone_moe gigachat3_5 gigachat4", kPlain, "1-5", with(kV3, R"("scale": 2.5)")},
      {"beam", with(kPlain, kGroups, kTriple), "3-5", with(kV3, kGrouped, kTripled)},
      {"dots1", kRouted, "0-5", with(kV3, kRaw)},
      {"dots3_note dots3_note_text", with(kRouted, kTriple), "1-5", with(kV3, kTripled)},
      {"dots3_note_vision_encoder", R"("pyramid_num_routed": [-1, 16, 16])", "1-2", kV3},
      {"glm4_moe glm4v_moe glm4v_moe_text mimo_v2 mimo_v2_flash", kRouted, "1-5", kV3},
      {"glm4_moe_lite", kRouted, "1-5", with(kV3, R"("scale": 1.8)")},
      {"glm5_next glm5_next_text glm_moe_dsa", kRouted, "3-5", with(kV3, R"("scale": 2.5)")},
      {"hy_v4 hy_v4_vl hy_v4_vl_text", kRouted, "1-5", with(kV3, R"("scale": 2.827)")},
      {"kimi_linear kimi_k3 kimi_k31", with(kKimi, kTriple), "1-5", with(kV3, kTripled)},
      {"minicpm5_moe", kRouted, "1-5", with(kV3, R"("scale": 3.66)")},
      {"nemotron_h nemotron_h_puzzle", with(kRouted, kPattern, R"("n_groups": 8)"), "1, 3", kV3},
      {"nemotron4 nemotron4_text nemotron_shortcut", with(kRouted, kShortcuts), "1, 3", kV3},
      {"solar_open", kRouted, "0-5", kV3},
      {"xing4_0", kRouted, "0-5", with(kV3, R"("scale": 2)")},
      {"deepseek_v4 deepseek_ref", with(kRouted, kGroups, kTriple), "3-5", kV4},
      {"deepseek_v41 deepseek_v41_text", with(kRouted, kTriple), "0-5", kV4},
  };
}

// Such as "2 of 16 in 1-2; 4 of 8 in 3".
std::string shapes(const ModelRouters &model) {
  std::vector<std::string> found;
  found.reserve(model.routers.size());
  for (const auto &[layers, spec] : model.routers)
    found.push_back(cat(spec.top_k, " of ", spec.experts, " in ", ranges(layers)));
  return join(found, "; ");
}

TEST(DeepSeekFamilies, Defaults) { expect_routers(defaults()); }

TEST(DeepSeekFamilies, EachTypeHasACase) {
  std::set<std::string> tested;
  for (const ConfigCase &one : defaults())
    for (const std::string &type : split(one.model_types, ' '))
      tested.insert(type);
  for (const ModelFamily &family : deepseek_families())
    for (const std::string &type : family.model_types)
      EXPECT_TRUE(tested.contains(type)) << type;
}

TEST(DeepSeekFamilies, KeysThatEverySourceFollows) {
  expect_routers({
      {"deepseek_v2 unlimited_ocr", with(kRouted, kGroups, R"("topk_method": "group_limited_greedy",
                                                              "first_k_dense_replace": 2)"),
       "2-5", with(kRaw, kGrouped, R"("group_top": 1)")},
      {"deepseek_v2", with(kRouted, R"("topk_method": "gready", "n_group": 4, "topk_group": 4)"), "0-5", kRaw},
      {"deepseek_v3 glm4_moe", with(kRouted, kGroups, kTriple, R"("first_k_dense_replace": 2)"), "2-5",
       with(kV3, kGrouped, kTripled)},
      {"deepseek_v3", with(kRouted, R"("n_group": null, "norm_topk_prob": null, "routed_scaling_factor": null)"), "3-5",
       with(kV3, kRaw)},
      {"kimi_linear", with(kKimi, kTriple, R"("num_expert_group": 4, "topk_group": 3, "moe_renormalize": false)"),
       "1-5", with(kV3, kGrouped, kRaw, kTripled)},
      {"axk2", with(kRouted, kGroups, kTriple), "1-5", with(kV3, kGrouped, kTripled, R"("zero_dropped_groups": true)")},
      {"minicpm5_moe", with(kRouted, kTriple, R"("topk_method": "greedy")"), "1-5", with(kV3, kTripled)},
  });
}

TEST(DeepSeekFamilies, KeysThatOnlyAnEngineFollows) {
  const std::string ungrouped = with(kRouted, kTriple, R"("n_group": 1, "first_k_dense_replace": 1)");
  expect_routers({
      {"deepseek_v2 deepseek_ocr2", with(kRouted, R"("norm_topk_prob": true)"), "0-5"},
      {"deepseek_v2 kimi_vl", with(kRouted, kGroups, kNoAux, R"("scoring_func": "sigmoid")"), "0-5",
       with(kRaw, kGrouped, R"("score": "sigmoid", "bias": "score", "group_top": 2)")},
      {"deepseek_v3 glm_moe_dsa glm5_next dots3_note xing4_0", with(ungrouped, kNoAux, R"("scoring_func": "softmax")"),
       "1-5", with(kTiny, kTripled, R"("bias": "score")")},
      {"deepseek_v3 mimo_v2_flash", with(ungrouped, R"("scoring_func": "softmax", "topk_method": null)"), "1-5",
       with(kTiny, kTripled)},
      {"glm5_next", with(kRouted, kGroups, kTriple, R"("topk_method": "group_limited_greedy")"), "3-5",
       with(kTiny, kTripled, kGrouped, R"("score": "sigmoid", "group_top": 1)")},
      {"kimi_k3", with(kKimi, kTriple, R"("moe_router_activation_func": "softmax", "use_grouped_topk": false,
                                          "num_expert_group": 4, "topk_group": 2)"),
       "1-5", with(kTiny, kTripled, R"("bias": "score")")},
      {"beam", with(kPlain, kTriple, R"("n_group": null, "topk_group": null)"), "3-5", with(kV3, kTripled)},
      {"mistral_large4", with(kRouted, R"("norm_topk_prob": false)"), "1-5", with(kTiny, kRaw)},
      {"deepseek_v4", with(kRouted, kTriple, R"("norm_topk_prob": false)"), "3-5", with(kV4, kRaw)},
      {"deepseek_v41", with(kRouted, kTriple, R"("topk_method": "greedy", "gate_temp": 4)"), "0-5",
       with(kTiny, kTripled, R"("score": "sqrtsoftplus", "logit_scale": 0.25)")},
      {"nemotron4_text", with(kRouted, kShortcuts, R"("moe_router_bias_space": "logit")"), "1, 3",
       with(kTiny, R"("score": "sigmoid", "bias": "logit")")},
      {"nemotron4_text", with(kShortcuts, R"("n_routed_experts": 16, "num_experts_per_tok": 1)"), "1, 3",
       with(kV3, kRaw, R"("top_k": 1)")},
      {"dots3_note_vision_encoder",
       R"("pyramid_num_routed": [16], "capacity_factor": 4.0, "router_scale": 3, "router_scoring_func": "softmax")",
       "0", with(kTiny, kTripled, kRaw, R"("top_k": 4, "bias": "score")")},
  });
}

TEST(DeepSeekFamilies, SparseLayers) {
  expect_routers({
      {"deepseek_v2", with(kRouted, R"("first_k_dense_replace": 1, "moe_layer_freq": 2)"), "2, 4", kRaw},
      {"mimo_v2 mimo_v2_flash", with(kRouted, R"("moe_layer_freq": [0, 0, 1, 1, 0, 1])"), "2-3, 5", kV3},
      {"glm_moe_dsa",
       with(kRouted, kTriple,
            R"("mlp_layer_types": ["sparse", "dense", "dense", "dense", "sparse", "dense", "sparse"])"),
       "0, 4", with(kV3, kTripled)},
      {"exaone_moe", with(kPlain, kTriple, R"("is_moe_layer": [false, false, true, false, true, true])"), "2, 4-5",
       with(kV3, kTripled)},
      {"nemotron_h", with(kRouted, R"("layers_block_type": ["mamba", "moe", "attention", "moe"])"), "1, 3", kV3},
  });
}

TEST(DeepSeekFamilies, MissingKeysWhoseDefaultsDifferAreDisputed) {
  for (const char *type : {"kimi_linear", "kimi_k3", "dots3_note", "deepseek_v4", "deepseek_ref", "deepseek_v41"})
    expect_dispute(type, kPlain, "routed_scaling_factor", "scale");
  expect_dispute("beam", with(kPlain, kGroups), "routed_scaling_factor", "scale");
  expect_dispute("beam", with(kPlain, kTriple, R"("n_group": 4)"), "topk_group", "groups_kept");
  expect_dispute("deepseek_v3", with(kRouted, kNoAux), "scoring_func", "score");
  expect_dispute("glm_moe_dsa", with(kRouted, R"("scoring_func": "sigmoid")"), "topk_method", "bias");
  expect_dispute("deepseek_v4", with(kRouted, kTriple, kNoAux), "num_hash_layers", "select");

  const ModelRouters beam = read_six_layers("beam", with(kPlain, kTriple));
  EXPECT_TRUE(refuses("n_group is missing", [&] { beam.check_settled({{"groups", 8}}); }));
  EXPECT_NO_THROW(beam.check_settled({{"groups", 8}, {"groups_kept", 4}}));
}

TEST(DeepSeekFamilies, KeysThatTheSourcesReadDifferentlyAreDisputed) {
  expect_dispute("deepseek_v2", with(kRouted, kGroups), "topk_method", "groups_kept");
  expect_dispute("mimo_v2", with(kRouted, kTriple), "routed_scaling_factor", "scale");
  expect_dispute("mimo_v2", with(kRouted, R"("scoring_func": "softmax")"), "scoring_func", "score");
  expect_dispute("nemotron_h", with(kRouted, kPattern, R"("moe_router_bias_space": "logit")"), "moe_router_bias_space",
                 "bias");
  expect_dispute("deepseek_v41", with(kTriple, R"("n_routed_experts": 16, "num_experts_per_tok": 1)"), "norm_topk_prob",
                 "renormalize");
  expect_dispute("dots3_note_vision_encoder", R"("pyramid_num_routed": [1, 4])", "pyramid_num_routed", "renormalize");
}

TEST(DeepSeekFamilies, LayersCanDifferInShape) {
  const std::string pruned = with(kRouted, kTriple, R"("n_routed_experts_per_layer": [0, 0, 0, 12, 8, 8])");
  EXPECT_EQ(shapes(read_six_layers("glm_moe_dsa", pruned)), "2 of 8 in 4-5; 2 of 12 in 3");
  EXPECT_EQ(shapes(read_six_layers("dots3_note_vision_encoder", R"("pyramid_num_routed": [-1, 2, 8, 8],
                                                                   "capacity_factor": 3)")),
            "3 of 8 in 2-3; 2 of 2 in 1");

  const ModelRouters puzzle = read_six_layers("nemotron_h_puzzle", with(kRouted, kPattern, R"("block_configs": [
      {"block_type": "mamba"}, {"block_type": "moe", "num_experts_per_tok": 5},
      {"block_type": "attention"}, {"block_type": "moe", "n_routed_experts": 32, "routed_scaling_factor": 4}])"));
  EXPECT_EQ(shapes(puzzle), "5 of 16 in 1; 2 of 32 in 3");
  EXPECT_EQ(puzzle.of_layer(1).spec.scale, 1);
  EXPECT_EQ(puzzle.of_layer(3).spec.scale, 4);
  EXPECT_NO_THROW(puzzle.check_settled(Json::object()));
}

TEST(DeepSeekFamilies, V41TakesItsVisionLayersFromTheWholeConfig) {
  const std::string keys =
      cat(R"("vision_config": {"num_hidden_layers": 32}, "text_config": {"num_hidden_layers": 2, )",
          with(kRouted, kTriple), '}');
  expect_routers({{"deepseek_v41", keys, "0-1", with(kV4, R"("vl_bias": "mask")")}});
}

TEST(DeepSeekFamilies, RefusalsNameTheCause) {
  const auto refused = [](const char *message, const char *type, const std::string &keys) {
    return refuses(message, [&] { read_six_layers(type, keys); });
  };
  EXPECT_TRUE(refused("topk_method must be", "deepseek_v2", with(kRouted, R"("topk_method": "sinkhorn")")));
  EXPECT_TRUE(refused("scoring_func must be", "deepseek_v3", with(kRouted, R"("scoring_func": "tanh")")));
  EXPECT_TRUE(refused("n_routed_experts_per_layer[5]", "glm4_moe",
                      with(kRouted, R"("n_routed_experts_per_layer": [8, 8, 8, 8, 8, 0])")));
  EXPECT_TRUE(refused("block_configs[0].block_type is missing", "nemotron_h_puzzle", R"("block_configs": [3])"));
  EXPECT_TRUE(refused("block_configs[0].n_routed_experts is missing", "nemotron_h_puzzle",
                      R"("block_configs": [{"block_type": "moe"}])"));
  EXPECT_TRUE(refused("has them in [1, 3]", "nemotron_h_puzzle",
                      with(kRouted, kPattern, R"("block_configs": [{"block_type": "moe"}])")));
}

} // namespace
} // namespace moegen::test
