#pragma once

#include "Cuda/Arch.h"

namespace moegen {

// What kernels are made for. Where no GPU is known, that is Hopper.
struct Target {
  cuda::Arch arch = {9, 0};

  // Of a block, static and dynamic together. From the CUDA programming guide's table of compute capabilities. It is the
  // least of any minor version, since a cache that was filled for one serves the later ones.
  [[nodiscard]] int most_shared_bytes() const { return (arch.major >= 9 && arch.major <= 11 ? 227 : 99) << 10; }
  [[nodiscard]] bool has_clusters() const { return arch.major >= 9; }

  bool operator==(const Target &) const = default;
};

} // namespace moegen
