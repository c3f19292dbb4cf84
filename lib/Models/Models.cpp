// Models by name. models.json holds the routing keys of each one's published config.json.
#include "Models/ModelConfig.h"
#include "Support/Embedded.h"
#include "Support/Errors.h"
#include "Support/Interface.h"

namespace moegen {

EmbeddedFiles embedded_models();

namespace {

const Json &models() {
  static const Json table = parse_json(embedded_models().front().text);
  return table;
}

} // namespace

ModelRouters routers_of_model(std::string_view name) {
  const auto found = models().find(replace_all(lower_case(trim(name)), "_", "-"));
  if (found == models().end())
    refuse("unknown model ", quote(name), "; did you mean '", nearest(name, known_models()),
           interface_in_use() == Interface::Tool ? "'? `moe-gen models` lists them all" : "'?");
  return routers_of_config(*found);
}

std::vector<std::string> known_models() {
  std::vector<std::string> names;
  for (const auto &model : models().items())
    names.push_back(model.key());
  return names;
}

RouterSpec RouterSpec::from_model(std::string_view name, std::optional<int> layer) {
  return routers_of_model(name).of_layer(layer).spec;
}

} // namespace moegen
