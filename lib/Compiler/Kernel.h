#pragma once

#include <string>
#include <vector>

#include "Spec/Launches.h"

namespace moegen {

// CUDA source that stands alone, and what it takes to launch it.
struct Kernel {
  std::string name;
  std::string source;
  std::vector<std::string> parameters; // their names, in order
  int threads = 0;
  Grid grid = {};
  bool waits = false; // has a PDL wait, which takes effect from sm_90 on
};

} // namespace moegen
