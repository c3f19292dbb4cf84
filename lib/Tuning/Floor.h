#pragma once

#include <vector>

#include "Runtime/Gpu.h"

namespace moegen {

// A kernel that moves bytes and computes nothing.
class Mover {
public:
  Mover(const Gpu &gpu, int threads, int loads, bool pdl);

  // Both buffers must be 16-byte aligned, and are taken in whole 16-byte words.
  void launch(const void *input, std::size_t input_bytes, void *output, std::size_t output_bytes, void *stream) const;

private:
  std::shared_ptr<const LoadedKernel> kernel_;
  int words_per_block_;
};

// The floor is the fastest of these.
std::vector<Mover> floor_candidates(const Gpu &gpu);

} // namespace moegen
