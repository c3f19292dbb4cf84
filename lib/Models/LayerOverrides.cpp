#include "Models/LayerOverrides.h"

#include <algorithm>

#include "Models/ConfigLayers.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr std::string_view kOverrides = "per_layer_config";

auto router_of(std::vector<LayerRouter> &routers, int layer) {
  return std::ranges::find_if(
      routers, [&](const LayerRouter &router) { return std::ranges::binary_search(router.layers, layer); });
}

void move_layer(std::vector<LayerRouter> &routers, int layer, const RouterSpec &spec) {
  const auto old = router_of(routers, layer);
  if (old == routers.end() || old->spec == spec)
    return;
  std::erase(old->layers, layer);
  if (const auto same = std::ranges::find(routers, spec, &LayerRouter::spec); same != routers.end())
    same->layers.insert(std::ranges::lower_bound(same->layers, layer), layer);
  else
    routers.push_back({{layer}, spec});
}

} // namespace

void apply_layer_overrides(ModelRouters &model, const Config &config,
                           const std::function<ModelRouters(const Config &)> &read) {
  if (!config.has(kOverrides) || config.was_read(kOverrides))
    return;
  const Config overrides = config.section(kOverrides);
  for (const auto &entry : overrides.json().items()) {
    const int layer = as_int_within(entry.key(), cat("a key of ", config.path(kOverrides)), 0, kMostLayers - 1);
    if (router_of(model.routers, layer) == model.routers.end())
      continue;
    Json keys = config.json();
    keys.update(overrides.section(entry.key()).json());
    ModelRouters own = blaming(overrides.path(entry.key()), [&] { return read(config.with_keys(keys)); });
    if (const auto router = router_of(own.routers, layer); router != own.routers.end())
      move_layer(model.routers, layer, router->spec);
  }
  std::erase_if(model.routers, [](const LayerRouter &router) { return router.layers.empty(); });
}

} // namespace moegen
