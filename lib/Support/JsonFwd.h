// For headers that only name JSON, so that their users need not compile all of it.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace moegen {

using Json = nlohmann::ordered_json;

} // namespace moegen
