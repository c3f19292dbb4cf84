// From a model's config.json to its routers.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "Support/Json.h"
#include "moegen/spec.h"

namespace moegen {

struct LayerRouter {
  std::vector<int> layers; // counted from 0, dense layers included
  RouterSpec spec;
};

struct ModelRouters {
  std::vector<LayerRouter> routers; // the main top-k router first
  std::vector<std::string> notes;   // what the user should know, such as layers that are left out
};

ModelRouters routers_of_config(const Json &config);
ModelRouters routers_of_config_file(const std::filesystem::path &path);
std::vector<std::string> known_model_types();

// The models that can be given by name.
ModelRouters routers_of_model(std::string_view name);
std::vector<std::string> known_models();

} // namespace moegen
