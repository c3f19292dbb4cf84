// Many routers to tune, from one file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "moegen/spec.h"

namespace moegen {

struct Sweep {
  std::vector<RouterSpec> specs;
  std::vector<std::int64_t> rows;
};

Sweep read_sweep(const std::filesystem::path &path);

} // namespace moegen
