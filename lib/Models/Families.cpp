#include "Models/Families.h"

#include <algorithm>

#include "Support/Errors.h"

namespace moegen {

RouterSpec shape(const Config &config, Spellings experts, Spellings top_k) {
  const std::string_view experts_key = config.spelling(experts);
  if (config.at(experts_key) == 0)
    refuse(config.path(experts_key), " is 0, so no layer of this model has a router");
  return {.experts = config.integer(experts_key, 1, kMostExperts),
          .top_k = config.integer(config.spelling(top_k), 1, kMostTopK)};
}

RouterSpec biased_sigmoid(RouterSpec spec, double epsilon, double scale) {
  spec.score = kSigmoid;
  spec.bias = Bias::Score;
  spec.epsilon = epsilon;
  spec.scale = scale;
  return spec;
}

void read_groups(RouterSpec &spec, const Config &config, std::optional<int> usual_groups, std::optional<int> usual_kept,
                 Spellings groups) {
  const std::string_view key = config.spelling(groups);
  spec.groups = config.is_null(key) ? 1 : config.integer(key, 1, spec.experts, usual_groups);
  if (spec.groups > 1)
    spec.groups_kept = config.integer("topk_group", 1, spec.groups, usual_kept);
}

ModelRouters one_router(Layers layers, RouterSpec spec, std::vector<std::string> notes) {
  return {{{std::move(layers), std::move(spec)}}, std::move(notes)};
}

ModelRouters routers_by_layer(const Layers &layers, const std::function<RouterSpec(int)> &spec_of_layer) {
  ModelRouters model;
  for (const int layer : layers) {
    const RouterSpec spec = spec_of_layer(layer);
    if (const auto same = std::ranges::find(model.routers, spec, &LayerRouter::spec); same != model.routers.end())
      same->layers.push_back(layer);
    else
      model.routers.push_back({{layer}, spec});
  }
  const auto commonest = std::ranges::max_element(model.routers, {}, [](const auto &one) { return one.layers.size(); });
  if (commonest != model.routers.end())
    std::rotate(model.routers.begin(), commonest, commonest + 1);
  return model;
}

} // namespace moegen
