// DeepSeek-V4's routers, which have no groups, and may have hash layers and a second bias for images.
#include <algorithm>
#include <tuple>

#include "Models/DeepSeekFamilies.h"
#include "Support/Errors.h"
#include "Support/Interface.h"

namespace moegen {
namespace {

// Only the engines follow norm_topk_prob and topk_method.
RouterSpec v4_spec(const Config &config, std::string_view usual_scales) {
  RouterSpec spec = deepseek_shape(config);
  spec.score = config.choice("scoring_func", {kSqrtSoftplus, kSigmoid, kSoftmax});
  read_bias(spec, config);
  spec.renormalize = config.flag("norm_topk_prob", true);
  spec.epsilon = kTinyEpsilon;
  spec.scale = stated_scale(config, usual_scales);
  // SGLang reads these configs with DeepSeek-V3's class, so a copy may have groups, which no source uses.
  for (const char *key : {"n_group", "topk_group"})
    std::ignore = config.integer(key, 0, kMostExperts, 1);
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

Layers hash_layers(const Config &config) {
  if (config.has("mlp_layer_types"))
    return layers_of_kind(config, "mlp_layer_types", "hash_moe", {"hash_moe", "moe"});
  // Without topk_method, SGLang cannot load the config at all.
  if (config.has("topk_method"))
    config.require("num_hash_layers", "select", "SGLang takes 0, and transformers and vLLM 3");
  const int leading = config.integer("num_hash_layers", 0, kMostLayers, 3);
  return layers_where(layer_count(config), [&](int layer) { return layer < leading; });
}

} // namespace

ModelRouters deepseek_v4(const Config &config) {
  RouterSpec ranked = v4_spec(config, "transformers and vLLM take 1.5, as V4-Flash has, and SGLang 2.5, as V4-Pro has");
  if (has_vision(config))
    ranked.vl_bias = VlBias::TokenRange;
  // Image rows leave the table for a top-k, which is all that a hash layer needs a bias for.
  RouterSpec hashed = ranked;
  hashed.select = Select::Table;
  if (ranked.vl_bias == VlBias::None)
    hashed.bias = Bias::None;

  const Layers by_table = hash_layers(config);
  const Layers by_rank =
      layers_where(layer_count(config), [&](int layer) { return !std::ranges::binary_search(by_table, layer); });
  ModelRouters model = with_pruning(config, by_rank, ranked);
  std::ranges::move(with_pruning(config, by_table, hashed).routers, std::back_inserter(model.routers));
  if (!by_table.empty())
    model.notes.push_back(cat("the hash layers (", ranges(by_table), ") have their own router, which ",
                              setting("layer", cat(by_table.front())), " picks"));
  return model;
}

// transformers does not have it. The temperature is that of DeepSeek's own code.
ModelRouters deepseek_v41(const Config &config) {
  RouterSpec spec = v4_spec(config, "vLLM takes 1, and SGLang 2.5");
  const double temperature = config.factor("gate_temp", 1);
  if (temperature <= 0)
    refuse(config.path("gate_temp"), " must be positive, not ", temperature);
  spec.logit_scale = 1 / temperature;
  if (spec.renormalize && spec.top_k == 1)
    config.dispute("renormalize", "norm_topk_prob",
                   "makes the engines renormalise the weight of a single winner, which DeepSeek's own code does not");
  if (has_vision(config))
    spec.vl_bias = VlBias::Mask;
  ModelRouters model = with_pruning(config, all_layers(config), spec);
  const auto of_draft = [&](std::string_view key, int otherwise) {
    const int value = config.integer(key, 0, kMostExperts, 0);
    return value == 0 ? otherwise : value;
  };
  const int experts = of_draft("dspark_n_routed_experts", spec.experts);
  const int top_k = of_draft("dspark_num_experts_per_tok", spec.top_k);
  if (experts != spec.experts || top_k != spec.top_k)
    model.notes.push_back(cat("the draft layers are left out. For theirs, add ", setting("experts", cat(experts)),
                              " and ", setting("top_k", cat(top_k))));
  return model;
}

} // namespace moegen
