#include "Models/ModelConfig.h"

#include "Common/Assertions.h"
#include "Kinds/Router/Spec.h"
#include "Support/Files.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

// Of a model with four layers and two experts a token.
ModelRouters routers_of(std::string_view keys) {
  Json config = {{"num_hidden_layers", 4}, {"num_experts_per_tok", 2}};
  config.update(parse_json(cat('{', keys, '}')));
  return routers_of_config(config);
}

ModelRouters routers_of(std::string_view type, std::string_view keys) {
  return routers_of(cat(R"("num_experts": 16, "model_type": ")", type, R"(", )", keys));
}

struct Case {
  std::string_view model_type;
  std::string_view keys;
  std::string_view message;
};

TEST(ModelConfig, DeepSeekV4sHashLayersUseTheTable) {
  for (const char *keys : {R"("num_hash_layers": 1)", R"("mlp_layer_types": ["hash_moe", "moe", "moe", "moe"])"}) {
    const ModelRouters model = routers_of("deepseek_v4", cat(keys, R"(, "routed_scaling_factor": 1.5)"));
    ASSERT_EQ(model.routers.size(), 2U);
    EXPECT_EQ(ranges(model.routers[0].layers), "1-3");
    EXPECT_EQ(ranges(model.routers[1].layers), "0");
    EXPECT_EQ(model.routers[1].spec, RouterSpec::from_json(R"({"experts": 16, "top_k": 2, "score": "sqrtsoftplus",
                                                               "select": "table", "epsilon": 1e-20, "scale": 1.5})"));
  }
  EXPECT_EQ(routers_of("deepseek_v4", R"("num_hash_layers": 0)").routers.size(), 1U);
}

TEST(ModelConfig, DeepSeekV4sVisionBiasReachesEveryLayer) {
  const ModelRouters model = routers_of("deepseek_v4", R"("vision_n_layers": 32, "vision_config": {})");
  EXPECT_EQ(model.of_layer(0).spec.select, Select::Table);
  EXPECT_EQ(model.of_layer(0).spec.vl_bias, VlBias::TokenRange);
  EXPECT_EQ(model.of_layer(3).spec.vl_bias, VlBias::TokenRange);
}

TEST(ModelConfig, ListsByLayerGiveARouterForEachShape) {
  const ModelRouters model = routers_of("hunyuan_v1_moe", R"("num_experts_per_tok": [1, 4, 4, 2])");
  std::vector<std::string> found;
  found.reserve(model.routers.size());
  for (const auto &[layers, spec] : model.routers)
    found.push_back(cat(spec.top_k, " in ", ranges(layers)));
  EXPECT_EQ(join(found, "; "), "4 in 1-2; 1 in 0; 2 in 3");
}

TEST(ModelConfig, TheTalkerFollowsTheThinker) {
  const ModelRouters model = routers_of("qwen3_omni_moe", R"(
      "thinker_config": {"text_config": {"num_hidden_layers": 3, "num_experts": 32, "num_experts_per_tok": 8}},
      "talker_config": {"text_config": {"num_hidden_layers": 2, "num_experts": 8, "num_experts_per_tok": 6}})");
  ASSERT_EQ(model.routers.size(), 2U);
  EXPECT_EQ(model.of_layer(1).spec, (RouterSpec{.experts = 32, .top_k = 8}));
  EXPECT_EQ(model.routers[1].spec, (RouterSpec{.experts = 8, .top_k = 6, .renormalize = false}));
  EXPECT_EQ(ranges(model.routers[1].layers), "0-1");
}

TEST(ModelConfig, TheLanguagePartWinsOverTheTop) {
  const ModelRouters model = routers_of("minimax_m3_vl", R"(
      "text_config": {"num_hidden_layers": 2, "num_local_experts": 32, "num_experts_per_tok": 4})");
  EXPECT_EQ(model.routers.at(0).spec.experts, 32);
  EXPECT_EQ(ranges(model.routers.at(0).layers), "0-1");
}

TEST(ModelConfig, AnyWrapperIsReadByTheTypeThatItHolds) {
  const Json text = {{"model_type", "olmoe"}, {"num_hidden_layers", 2}, {"num_experts", 8}, {"num_experts_per_tok", 3}};
  const RouterSpec olmoe = {.experts = 8, .top_k = 3, .renormalize = false};
  for (const char *key : {"text_config", "llm_config", "language_config", "thinker_config"}) {
    const Json wrapper = {{"model_type", "brand_new"}, {key, text}};
    EXPECT_EQ(routers_of_config(wrapper).of_layer(1).spec, olmoe) << key;
    EXPECT_EQ(routers_of_config({{"thinker_config", wrapper}}).of_layer(1).spec, olmoe) << key;
    EXPECT_TRUE(routers_of_config(wrapper, "mixtral").of_layer(1).spec.renormalize) << key;
  }
  const Json with_own_rules = {{"model_type", "qwen3_vl_moe"}, {"text_config", text}};
  EXPECT_TRUE(routers_of_config(with_own_rules).of_layer(1).spec.renormalize);
}

TEST(ModelConfig, SomeWrappersHaveAUsualType) {
  const std::string text =
      R"("text_config": {"num_hidden_layers": 5, "n_routed_experts": 16, "num_experts_per_tok": 2})";
  EXPECT_EQ(routers_of("kimi_k25", text).of_layer(4).spec, routers_of("deepseek_v3", text).of_layer(4).spec);
}

TEST(ModelConfig, SomeTypesAreLikeNoOther) {
  Json config = {{"num_hidden_layers", 2}, {"num_local_experts", 8}, {"num_experts_per_tok", 2}};
  for (const char *type : {"phimoe", "inkling_text", "ernie5_5_moe", "switch_transformers", "nllb-moe"}) {
    config["model_type"] = type;
    EXPECT_TRUE(refuses("like no other", [&] { routers_of_config(config, "mixtral"); })) << type;
  }
  config["model_type"] = "inkling_text";
  EXPECT_TRUE(routers_of_config(config, "inkling").of_layer(0).spec.shared_logits);
  config["model_type"] = "doge";
  EXPECT_TRUE(refuses("product keys", [&] { routers_of_config(config, "mixtral"); }));
  config["model_type"] = "arctic"; // which is refused only for want of a source
  EXPECT_EQ(routers_of_config(config, "mixtral").of_layer(0).spec.experts, 8);
}

TEST(ModelConfig, ALayersOwnKeysGiveItsOwnRouter) {
  const ModelRouters model = routers_of("qwen3_moe", R"("per_layer_config": {
      "03": {"num_experts_per_tok": 4}, "01": {"num_experts_per_tok": 4}, "02": {"head_dim": 64}})");
  ASSERT_EQ(model.routers.size(), 2U);
  EXPECT_EQ(ranges(model.routers[0].layers), "0, 2");
  EXPECT_EQ(ranges(model.routers[1].layers), "1, 3");
  EXPECT_EQ(model.routers[1].spec.top_k, 4);
  EXPECT_EQ(routers_of("qwen3_moe", R"("per_layer_config": {"1": {"route_scale": 2}})").disputes.at(0).field, "scale");
}

TEST(ModelConfig, OnlyListedArchitecturesStandInForTheType) {
  const std::string longcat = R"("architectures": ["LongcatFlashNgramForCausalLM"], "num_layers": 2,
                                 "n_routed_experts": 8)";
  EXPECT_EQ(routers_of(longcat).routers.at(0).spec.experts, 8 + 256);
  EXPECT_TRUE(refuses("'other' is not known", [&] { routers_of("other", longcat); }));
  EXPECT_EQ(routers_of("other", R"("architectures": ["Grok1ForCausalLM"])").routers.at(0).spec.softcap, 30);
  EXPECT_TRUE(refuses("model_type is missing", [] { routers_of(R"("architectures": ["MixtralForCausalLM"])"); }));
}

TEST(ModelConfig, NotesSayWhatTheSpecCannot) {
  for (const Case &one : std::vector<Case>{
           {"deepseek_v4", "", "hash layers (0-2)"},
           {"deepseek_v41", R"("dspark_n_routed_experts": 8)", R"("experts": 8 and "top_k": 2)"},
           {"longcat_flash", R"("n_routed_experts": 8, "num_layers": 1)", "ids from 8 on"},
           {"zaya", R"("num_experts_per_tok": 1)", "id 16"},
       })
    EXPECT_TRUE(contains(join(routers_of(one.model_type, one.keys).notes, "\n"), one.message));
}

TEST(ModelConfig, AKeyThatAsksForOtherArithmeticIsRefusedUntilItsFieldIsSet) {
  const ModelRouters model = routers_of("mixtral", R"("norm_topk_prob": "False")");
  EXPECT_TRUE(refuses("norm_topk_prob is 'false'", [&] { model.check_settled({{"scale", 2}}); }));
  EXPECT_NO_THROW(model.check_settled({{"renormalize", true}}));
  EXPECT_NO_THROW(model.check_settled({{"kernel", "gate"}})) << "a gate has no such field";
  EXPECT_TRUE(routers_of("mixtral", R"("norm_topk_prob": 1)").disputes.empty());
  for (const std::string &name : known_models())
    EXPECT_TRUE(routers_of_model(name).disputes.empty()) << name;
}

TEST(ModelConfig, OptionsNameAnotherTypesRulesAndSettleDisputes) {
  const TemporaryFolder folder;
  write_file(folder / "config.json", R"({"model_type": "brand_new", "num_hidden_layers": 2, "num_local_experts": 8,
                                         "num_experts_per_tok": 2, "norm_topk_prob": false})");
  const auto read = [&](const ConfigOptions &options) { return RouterSpec::from_config(folder.path(), 1, options); };
  EXPECT_TRUE(refuses("name that type with \"like\"", [&] { read({}); }));
  EXPECT_TRUE(refuses("did you mean 'mixtral'", [&] { read({.like = "mixtrall"}); }));
  EXPECT_TRUE(refuses("Settle it with \"renormalize\"", [&] { read({.like = "mixtral"}); }));
  const RouterSpec raw = {.experts = 8, .top_k = 2, .renormalize = false};
  EXPECT_EQ(read({.like = "mixtral", .fields = R"({"renormalize": false})"}), raw);
  EXPECT_EQ(read({.like = "olmoe"}), raw);
}

TEST(ModelConfig, RefusalsNameTheCause) {
  for (const Case &one : std::vector<Case>{
           {"llama", "", "'llama' is not known"},
           {"llama", "", "by its fields"},
           {"phimoe", R"("num_experts_per_tok": 3)", "num_experts_per_tok must be 2"},
           {"phimoe", R"("router_jitter_noise": -1)", "router_jitter_noise must not be negative"},
           {"nllb-moe", R"("second_expert_policy": "sampling")", "second_expert_policy 'sampling' is not supported"},
           {"nllb-moe", R"("second_expert_policy": "random")", "second_expert_policy 'random' is not supported"},
           {"kimi_k25", R"("text_config": {"model_type": "llama"})", "text_config.model_type 'llama' is not known"},
           {"mistral3", R"("text_config": {})", "text_config.model_type is missing"},
           {"llava", R"("text_config": {"model_type": "doge"})", "text_config.model_type 'doge' is not supported"},
           {"qwen3_vl_moe", R"("text_config": {"model_type": "phimoe"})", "cannot be read as 'qwen3_vl_moe'"},
           {"mixtral", R"("per_layer_config": {"first": {}})", "a key of per_layer_config"},
           {"mixtral", R"("per_layer_config": {"1": {"num_experts": 1}})", "per_layer_config.1"},
           {"aria", "", "moe_num_experts is missing"},
           {"qwen3_5_moe", R"("text_config": {})", "text_config.num_"},
           {"qwen3_5_moe", R"("text_config": 3)", "text_config must be an object"},
           {"mixtral", R"("num_local_experts": 8)", "num_local_experts and num_experts mean the same"},
           {"mixtral", R"("num_hidden_layers": 0)", "num_hidden_layers must be from 1"},
           {"afmoe", R"("route_scale": "large")", "route_scale must be a finite number"},
           {"afmoe", R"("score_func": "tanh")", "score_func must be sigmoid or softmax"},
           {"afmoe", R"("num_dense_layers": 4)", "no layer"},
           {"gemma4", "", "enable_moe_block"},
           {"qwen3_moe", R"("decoder_sparse_step": 0)", "decoder_sparse_step must be from 1"},
           {"deepseek_v2", R"("topk_method": "group_limited_greedy")", "n_group is missing"},
           {"deepseek_v4", R"("mlp_layer_types": ["moe", "dense", "moe", "moe"])", "mlp_layer_types[1] must be"},
           {"deepseek_v41", R"("gate_temp": 0)", "gate_temp must be positive"},
           {"hy_v3", R"("mlp_layer_types": ["sparse"])", "has 1 entry, for 4 layers"},
           {"nemotron_h", R"("hybrid_override_pattern": "MEX")", "layer 2"},
           {"bailing_moe", R"("score_function": "sigmoid")", "moe_router_enable_expert_bias must be true"},
           {"dbrx", R"("ffn_config": {"moe_num_experts": 8, "moe_top_k": 2, "moe_normalize_expert_weights": 0.5})",
            "sum_power"},
       })
    EXPECT_TRUE(refuses(one.message, [&] { routers_of(one.model_type, one.keys); })) << one.model_type;
}

TEST(ModelConfig, AFolderStandsForItsConfig) {
  const TemporaryFolder folder;
  EXPECT_TRUE(refuses("config.json", [&] { RouterSpec::from_config(folder.path()); }));
  write_file(folder / "config.json", R"({"model_type": "hunyuan_v1_moe", "num_hidden_layers": 3, "num_experts": 8,
                                         "moe_topk": [3, 2, 2], "time_step_limit": [0.0, Infinity]})");
  EXPECT_EQ(RouterSpec::from_config(folder.path()).top_k, 2);
  EXPECT_EQ(RouterSpec::from_config(folder.path(), 0).top_k, 3);
}

TEST(Models, ALayerPicksItsRouter) {
  EXPECT_EQ(RouterSpec::from_model("deepseek-v4-flash", 2).select, Select::Table);
  EXPECT_EQ(RouterSpec::from_model("deepseek-v4-flash", 3), RouterSpec::from_model("deepseek-v4-flash"));
  for (const int layer : {-1, 2, 61})
    EXPECT_TRUE(refuses("are 3-60", [&] { RouterSpec::from_model("deepseek-v3", layer); })) << layer;
}

TEST(Models, EachHasAValidRouter) {
  ASSERT_FALSE(known_models().empty());
  for (const std::string &name : known_models())
    EXPECT_NO_THROW(RouterSpec::from_model(name).validate()) << name;
  EXPECT_TRUE(refuses("mixtral", [] { RouterSpec::from_model("mixtrall8"); }));
}

} // namespace
} // namespace moegen::test
