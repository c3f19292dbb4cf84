// From a model's config.json to its routers.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "Kinds/Router/Spec.h"
#include "Models/ConfigKeys.h"
#include "moegen/spec.h"

namespace moegen {

struct LayerRouter {
  std::vector<int> layers; // in rising order; dense layers are counted, but not listed
  RouterSpec spec;
};

struct ModelRouters {
  std::vector<LayerRouter> routers; // the main top-k router first
  std::vector<std::string> notes;   // what the user should know, such as layers that are left out
  std::vector<Dispute> disputes = {};
  std::string model_type = {}; // whose rules were used
  Json keys = Json::object();  // the language model's

  // In rising order.
  [[nodiscard]] std::vector<int> routed_layers() const;
  // With no layer, the main router. A layer that has no router is refused.
  [[nodiscard]] const LayerRouter &of_layer(std::optional<int> layer) const;
  // Refuses the config unless the user's `fields` settle every dispute that matters to their kind of kernel.
  void check_settled(const Json &fields) const;
  // One of the routers' specs, ready to be given a `vl_bias`.
  [[nodiscard]] RouterSpec for_image_rows(RouterSpec spec) const;
};

// Such as "0-2, 5".
std::string ranges(const std::vector<int> &layers);

// `like` names the model_type whose rules are used, if that is not the config's own.
ModelRouters routers_of_config(const Json &config, std::string_view like = {});
// `path` is the file, or the model's folder.
ModelRouters routers_of_config_file(const std::filesystem::path &path, std::string_view like = {});
std::vector<std::string> known_model_types();

// The models that can be given by name.
ModelRouters routers_of_model(std::string_view name);
std::vector<std::string> known_models();

} // namespace moegen
