// Keys by which other families choose their arithmetic. An engine may follow one that this family's rules do not read.
#pragma once

#include "Spec/ConfigKeys.h"
#include "Spec/ModelConfig.h"

namespace moegen {

// Those of the config that ask for something other than `spec`.
std::vector<IgnoredKey> ignored_keys(const Config &config, const RouterSpec &spec);

} // namespace moegen
