// A table of small configs, and the routers that they must give.
#pragma once

#include <string>
#include <vector>

#include "Common/Assertions.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Spec.h"
#include "Models/ModelConfig.h"
#include "Support/Text.h"

namespace moegen::test {

// A model of six layers. Where `spec` does not say otherwise, it has 16 experts and picks two.
struct ConfigCase {
  std::string model_types; // with spaces between
  std::string keys;
  std::string layers;
  std::string spec = {};
};

template <class... Members> std::string with(const Members &...members) {
  return join(std::vector<std::string>{members...}, ", ");
}

inline ModelRouters read_six_layers(const std::string &type, const std::string &keys) {
  Json config = {{"model_type", type}, {"num_hidden_layers", 6}};
  config.update(parse_json(cat('{', keys, '}')));
  return routers_of_config(config);
}

// The main routers are as the cases say, and nothing is disputed.
inline void expect_routers(const std::vector<ConfigCase> &cases) {
  for (const ConfigCase &one : cases) {
    Json spec = {{"experts", 16}, {"top_k", 2}};
    spec.update(parse_json(cat('{', one.spec, '}')));
    for (const std::string &type : split(one.model_types, ' ')) {
      SCOPED_TRACE(cat(type, ": ", one.keys));
      const ModelRouters model = read_six_layers(type, one.keys);
      EXPECT_EQ(ranges(model.routers.at(0).layers), one.layers);
      EXPECT_EQ(resolved_json(model.routers.at(0).spec), resolved_json(RouterSpec::from_json(spec.dump())));
      EXPECT_NO_THROW(model.check_settled(Json::object()));
    }
  }
}

// The config is refused with the names of `key` and `field`, unless that field is set.
inline void expect_dispute(const std::string &type, const std::string &keys, const char *key, const char *field) {
  SCOPED_TRACE(cat(type, ": ", keys));
  const ModelRouters model = read_six_layers(type, keys);
  EXPECT_TRUE(refuses(key, [&] { model.check_settled(Json::object()); }));
  EXPECT_TRUE(refuses(cat('"', field, '"'), [&] { model.check_settled(Json::object()); }));
  EXPECT_NO_THROW(model.check_settled({{field, 1}}));
}

} // namespace moegen::test
