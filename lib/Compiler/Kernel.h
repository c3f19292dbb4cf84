#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace moegen {

// CUDA source that stands alone, and what it takes to launch it.
struct Kernel {
  std::string name;
  std::string source;
  std::vector<std::string> parameters; // their names, in order
  int threads = 0;
  int rows_per_block = 1;
  bool waits = false; // has a PDL wait, which takes effect from sm_90 on
};

constexpr unsigned blocks_for(std::int64_t rows, int rows_per_block) {
  return static_cast<unsigned>((rows + rows_per_block - 1) / rows_per_block);
}

} // namespace moegen
