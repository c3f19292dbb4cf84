// DeepSeek-V2's router and Mistral's, whose score is a softmax by default.
#include "Models/DeepSeekFamilies.h"
#include "Support/Text.h"

namespace moegen {
namespace {

void read_greedy_groups(RouterSpec &spec, const Config &config) {
  const int groups = config.integer("n_group", 1, kMostExperts, 1);
  const int kept = config.integer("topk_group", 1, kMostExperts, groups);
  if (kept >= groups)
    return;
  spec.groups = groups;
  spec.groups_kept = kept;
  config.dispute("groups_kept", "topk_method",
                 cat("is not group_limited_greedy, so transformers keeps all ", groups,
                     " groups of n_group, but the engines keep the ", kept, " of topk_group"));
}

// transformers follows only topk_method and the scale. The engines follow every key, and use the groups whatever the
// method.
ModelRouters v2_router(const Config &config, int dense_layers, std::optional<int> usual_groups) {
  RouterSpec spec = deepseek_shape(config);
  spec.score = config.choice("scoring_func", {kSoftmax, kSigmoid});
  spec.renormalize = config.flag("norm_topk_prob", false);
  spec.scale = config.factor("routed_scaling_factor", 1);
  const std::string method = topk_method(config, "greedy");
  if (method == kBiasedMethod)
    spec.bias = Bias::Score;
  if (method == "greedy")
    read_greedy_groups(spec, config);
  else
    read_groups(spec, config, method == "group_limited_greedy" ? usual_groups : 1, usual_groups);
  return with_pruning(config, sparse_layers(config, dense_layers), spec);
}

ModelRouters mistral_router(const Config &config, int dense_layers) {
  RouterSpec spec = deepseek_shape(config);
  spec.renormalize = config.flag("norm_topk_prob", true);
  spec.epsilon = kTinyEpsilon;
  spec.scale = config.factor("routed_scaling_factor", 1);
  read_groups(spec, config, 1, 1);
  if (spec.groups > 1)
    spec.group_top = 2;
  return with_pruning(config, sparse_layers(config, dense_layers), spec);
}

} // namespace

ModelRouters deepseek_v2(const Config &config) { return v2_router(config, 0, std::nullopt); }

ModelRouters unlimited_ocr(const Config &config) { return v2_router(config, 1, 1); }

ModelRouters mistral4(const Config &config) { return mistral_router(config, 0); }

// transformers always renormalises, and the engines follow the key.
ModelRouters mistral_large4(const Config &config) { return mistral_router(config, 1); }

} // namespace moegen
