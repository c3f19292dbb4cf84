// The vision tower of dots3, whose layers have more experts the later they come.
#include <algorithm>

#include "Models/DeepSeekFamilies.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

// The released spelling: a count of experts for each layer, which is not positive in a dense one.
ModelRouters pyramid(const Config &config, const RouterSpec &largest) {
  const Json counts = config.list("pyramid_num_routed");
  const auto experts = [&](int layer) {
    return as_int_within(counts[layer], cat(config.path("pyramid_num_routed"), '[', layer, ']'), -1, kMostExperts);
  };
  const Layers layers = layers_where(static_cast<int>(counts.size()), [&](int layer) { return experts(layer) > 0; });
  return routers_by_layer(layers, [&](int layer) {
    RouterSpec spec = largest;
    spec.experts = experts(layer);
    spec.top_k = std::min(spec.top_k, spec.experts);
    if (spec.top_k == 1 && spec.renormalize)
      config.dispute("renormalize", "pyramid_num_routed",
                     "has a layer with one winner, whose weight transformers renormalises and the engines do not");
    return spec;
  });
}

} // namespace

ModelRouters dots3_vision(const Config &config) {
  const std::string_view top_k_key = config.spelling({"num_experts_per_tok", "capacity_factor"});
  RouterSpec spec =
      biased_sigmoid({.experts = config.integer("num_local_experts", 1, kMostExperts, 64),
                      .top_k = config.integer(top_k_key, 1, kMostTopK, 2)},
                     kTinyEpsilon, config.factor(config.spelling({"router_scaling_factor", "router_scale"}), 1));
  spec.score = config.choice("router_scoring_func", {kSigmoid, kSoftmax});
  spec.renormalize = spec.score == kSigmoid;
  if (config.has("pyramid_num_routed"))
    return pyramid(config, spec);
  if (!config.has("mlp_layer_types"))
    refuse(config.path("pyramid_num_routed"), " is missing");
  // As transformers writes it, per_layer_config gives each layer's count.
  return one_router(sparse_layers(config, 0), spec);
}

} // namespace moegen
