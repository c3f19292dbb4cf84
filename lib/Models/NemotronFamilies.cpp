// Nemotron's hybrid models, in which a block is a mixer, a dense MLP or a set of experts.
#include "Models/DeepSeekFamilies.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

// An entry of block_configs overrides the model's keys for one layer.
RouterSpec with_block(RouterSpec spec, const Json &block, const std::string &name) {
  for (const auto &[key, value] : block.items()) {
    if (value.is_null())
      continue;
    const std::string field = cat(name, '.', key);
    if (key == "n_routed_experts")
      spec.experts = as_int_within(value, field, 1, kMostExperts);
    else if (key == "num_experts_per_tok")
      spec.top_k = as_int_within(value, field, 1, kMostTopK);
    else if (key == "norm_topk_prob")
      spec.renormalize = as_bool(value, field);
    else if (key == "routed_scaling_factor")
      spec.scale = as_number(value, field);
    else if (key == "n_group")
      spec.groups = as_int_within(value, field, 1, kMostExperts);
    else if (key == "topk_group")
      spec.groups_kept = as_int_within(value, field, 1, kMostExperts);
  }
  if (spec.experts == 0 || spec.top_k == 0)
    refuse(name, spec.experts == 0 ? ".n_routed_experts" : ".num_experts_per_tok", " is missing");
  if (spec.groups == 1)
    clear_groups(spec);
  return spec;
}

ModelRouters by_block(const Config &config) {
  const Json blocks = config.list("block_configs");
  const auto name = [&](int layer) { return cat(config.path("block_configs"), '[', layer, ']'); };
  const Layers layers = layers_where(static_cast<int>(blocks.size()), [&](int layer) {
    if (!blocks[layer].contains("block_type"))
      refuse(name(layer), ".block_type is missing");
    return blocks[layer]["block_type"] == "moe";
  });
  if (config.has("hybrid_override_pattern") || config.has("layers_block_type") || config.has("layer_types"))
    if (const Layers listed = nemotron_layers(config); listed != layers)
      refuse(config.path("block_configs"), " has experts in layers [", ranges(layers),
             "], but the model's pattern or list of layers has them in [", ranges(listed), ']');

  // The model need not give E and K if every block does.
  RouterSpec usual = biased_sigmoid(
      {.experts = config.integer(config.spelling({"n_routed_experts", "num_local_experts"}), 1, kMostExperts, 0),
       .top_k = config.integer("num_experts_per_tok", 1, kMostTopK, 0)},
      kTinyEpsilon, config.factor("routed_scaling_factor", 1));
  usual.renormalize = config.flag("norm_topk_prob", true);
  usual.groups = config.integer("n_group", 1, kMostExperts, 1);
  usual.groups_kept = config.integer("topk_group", 1, kMostExperts, 1);
  return routers_by_layer(layers, [&](int layer) { return with_block(usual, blocks[layer], name(layer)); });
}

Layers shortcut_layers(const Config &config) {
  if (!config.has("layer_types"))
    return nemotron_layers(config);
  const Json kinds = config.has("num_hidden_layers") ? per_layer(config, "layer_types") : config.list("layer_types");
  return layers_where(static_cast<int>(kinds.size()), [&](int layer) {
    return as_choice(kinds[layer], cat(config.path("layer_types"), '[', layer, ']'),
                     {"shortcut_moe_gdp", "shortcut_moe_attn", "linear_attention", "mlp"})
        .starts_with("shortcut_moe");
  });
}

} // namespace

ModelRouters nemotron_h(const Config &config) {
  if (config.has("block_configs"))
    return by_block(config);
  RouterSpec spec = biased_sigmoid(deepseek_shape(config), kTinyEpsilon, config.factor("routed_scaling_factor", 1));
  spec.renormalize = config.flag("norm_topk_prob", true);
  read_groups(spec, config, 1, 1);
  return with_pruning(config, nemotron_layers(config), spec);
}

// Only the engines have it. They use no groups, and renormalise unless there is one winner.
ModelRouters nemotron_shortcut(const Config &config) {
  RouterSpec spec = biased_sigmoid(deepseek_shape(config), kTinyEpsilon, config.factor("routed_scaling_factor", 1));
  if (config.choice("moe_router_bias_space", {"score", "logit"}) == "logit")
    spec.bias = Bias::Logit;
  spec.renormalize = spec.top_k > 1;
  return with_pruning(config, shortcut_layers(config), spec);
}

} // namespace moegen
