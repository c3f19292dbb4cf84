#pragma once

#include <string>
#include <vector>

namespace moegen {

// CUDA source that stands alone, and what it takes to launch it.
struct Kernel {
  std::string name;
  std::string source;
  std::vector<std::string> parameters;      // their names, in order
  std::vector<std::string> parameter_types; // in C++
  int threads = 0;
  int shared_bytes = 0; // dynamic
  int cluster_blocks = 1;
  bool spreads = false;
  bool waits = false; // has a PDL wait, which takes effect from sm_90 on
};

} // namespace moegen
