#pragma once

#include <string>

#include "Cuda/Arch.h"

namespace moegen::cuda {

// A kind of GPU. For a target that is not at hand, only `arch` is known.
struct GpuModel {
  std::string name;
  Arch arch;
  int multiprocessors = 0; // tells a partition from the whole card

  bool operator==(const GpuModel &) const = default;
};

} // namespace moegen::cuda
