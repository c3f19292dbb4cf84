// transformers' per_layer_config, which gives some layers their own values of any keys.
#pragma once

#include <functional>

#include "Models/ModelConfig.h"

namespace moegen {

// Gives each such layer the router that `read` finds with that layer's keys, unless the family's rules saw to them.
void apply_layer_overrides(ModelRouters &model, const Config &config,
                           const std::function<ModelRouters(const Config &)> &read);

} // namespace moegen
