// Many specs to tune, from one file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "Kernel/Spec.h"

namespace moegen {

struct Sweep {
  std::vector<Spec> specs;
  std::vector<std::int64_t> rows; // none means every bucket
};

Sweep read_sweep(const std::filesystem::path &path);

} // namespace moegen
