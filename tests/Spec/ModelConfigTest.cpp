#include "Spec/ModelConfig.h"

#include "Common/Assertions.h"

namespace moegen::test {
namespace {

// Of a model with four layers and two experts a token.
ModelRouters routers_of(std::string_view keys) {
  Json config = {{"num_hidden_layers", 4}, {"num_experts_per_tok", 2}};
  config.update(parse_json(keys));
  return routers_of_config(config);
}

void expect_router(std::string_view keys, const std::vector<int> &layers, std::string_view spec) {
  const LayerRouter router = routers_of(keys).routers.at(0);
  EXPECT_EQ(router.layers, layers);
  EXPECT_EQ(router.spec.to_json(), RouterSpec::from_json(spec).to_json());
}

TEST(ModelConfig, Mixtral) {
  expect_router(R"({"model_type": "mixtral", "num_local_experts": 8})", {0, 1, 2, 3}, R"({"experts": 8, "top_k": 2})");
}

TEST(ModelConfig, Qwen3Moe) {
  expect_router(R"({"model_type": "qwen3_moe", "num_experts": 16, "decoder_sparse_step": 2, "mlp_only_layers": [1]})",
                {3}, R"({"experts": 16, "top_k": 2, "renormalize": false})");
  expect_router(R"({"model_type": "qwen3_moe", "num_local_experts": 16, "norm_topk_prob": true})", {0, 1, 2, 3},
                R"({"experts": 16, "top_k": 2})");
}

TEST(ModelConfig, DeepSeekV3) {
  expect_router(R"({"model_type": "deepseek_v3", "n_routed_experts": 32, "n_group": 4, "topk_group": 3,
                    "first_k_dense_replace": 2, "routed_scaling_factor": 2.0, "norm_topk_prob": null})",
                {2, 3}, R"({"experts": 32, "top_k": 2, "score": "sigmoid", "bias": "score", "groups": 4,
                            "groups_kept": 3, "group_top": 2, "epsilon": 1e-20, "scale": 2})");
}

TEST(ModelConfig, DeepSeekV4LeavesOutItsHashLayersAndSaysSo) {
  for (const char *keys : {R"({"model_type": "deepseek_v4", "n_routed_experts": 32, "num_hash_layers": 1})",
                           R"({"model_type": "deepseek_v4", "n_routed_experts": 32,
                               "mlp_layer_types": ["hash_moe", "moe", "moe", "moe"]})"}) {
    expect_router(keys, {1, 2, 3}, R"({"experts": 32, "top_k": 2, "score": "sqrtsoftplus", "bias": "score",
                                       "epsilon": 1e-20, "scale": 1.5})");
    EXPECT_TRUE(contains(routers_of(keys).notes.at(0), "hash layers (0)"));
  }
}

TEST(ModelConfig, AfMoe) {
  expect_router(R"({"model_type": "afmoe", "num_experts": 16, "num_dense_layers": 3, "route_scale": 2.826})", {3},
                R"({"experts": 16, "top_k": 2, "score": "sigmoid", "bias": "score", "epsilon": 1e-20,
                    "scale": 2.826})");
}

TEST(ModelConfig, AnUnknownTypeIsRefusedWithTheFlagsToGive) {
  for (const char *part : {"'olmoe' is not known", "deepseek_v3", "--experts"})
    EXPECT_TRUE(refuses(part, [] { routers_of(R"({"model_type": "olmoe", "num_experts": 8})"); }));
}

TEST(ModelConfig, RefusalsNameTheKey) {
  EXPECT_TRUE(refuses("model_type is missing", [] { routers_of("{}"); }));
  EXPECT_TRUE(refuses("num_local_experts is missing", [] { routers_of(R"({"model_type": "mixtral"})"); }));
  EXPECT_TRUE(refuses("num_experts must be", [] { routers_of(R"({"model_type": "afmoe", "num_experts": "many"})"); }));
  EXPECT_TRUE(
      refuses("no layer", [] { routers_of(R"({"model_type": "afmoe", "num_experts": 8, "num_dense_layers": 4})"); }));
}

TEST(Models, EachHasAValidRouter) {
  ASSERT_FALSE(known_models().empty());
  for (const std::string &name : known_models())
    EXPECT_NO_THROW(RouterSpec::from_model(name).validate()) << name;
  EXPECT_TRUE(refuses("mixtral", [] { RouterSpec::from_model("mixtrall8"); }));
}

} // namespace
} // namespace moegen::test
