// From a model's config.json to its routers.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "Support/Json.h"
#include "moegen/spec.h"

namespace moegen {

struct LayerRouter {
  std::vector<int> layers; // in rising order; dense layers are counted, but not listed
  RouterSpec spec;
};

// A key of a config that would change `field` if the family's rules read it.
struct IgnoredKey {
  std::string field;
  std::string message;
};

struct ModelRouters {
  std::vector<LayerRouter> routers; // the main top-k router first
  std::vector<std::string> notes;   // what the user should know, such as layers that are left out
  std::vector<IgnoredKey> ignored = {};

  // With no layer, the main router. A layer that has no router is refused.
  [[nodiscard]] const LayerRouter &of_layer(std::optional<int> layer) const;
  // The same router's spec, for callers that have no other way to hear of ignored keys than standard error.
  [[nodiscard]] RouterSpec spec_with_warnings(std::optional<int> layer) const;
  // One of the routers' specs, ready to be given a `vl_bias`.
  [[nodiscard]] RouterSpec for_image_rows(RouterSpec spec) const;
};

// Such as "0-2, 5".
std::string ranges(const std::vector<int> &layers);

ModelRouters routers_of_config(const Json &config);
// `path` is the file, or the model's folder.
ModelRouters routers_of_config_file(const std::filesystem::path &path);
std::vector<std::string> known_model_types();

// The models that can be given by name.
ModelRouters routers_of_model(std::string_view name);
std::vector<std::string> known_models();

} // namespace moegen
