// Many specs to tune, from one file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "Spec/AnySpec.h"

namespace moegen {

struct Sweep {
  std::vector<AnySpec> specs;
  std::vector<std::int64_t> rows; // none means every bucket
};

Sweep read_sweep(const std::filesystem::path &path);

} // namespace moegen
