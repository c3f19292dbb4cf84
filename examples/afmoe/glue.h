// The kernels that are the engine's job. They move rows between two layouts:
//   ragged: the sort's, where expert e has the rows from offsets[e] up to offsets[e + 1];
//   padded: [experts, rows, columns], since a batched GEMM in a graph has a fixed shape.
// An engine whose grouped GEMM reads `offsets` on the device needs only the ragged one.
#ifndef MOEGEN_EXAMPLES_AFMOE_GLUE_H
#define MOEGEN_EXAMPLES_AFMOE_GLUE_H

#include <cstdint>

#include "device.h"
#include "model.h"

namespace afmoe {

class Glue {
public:
  // It compiles with NVRTC, so that building the example needs no nvcc.
  Glue(int experts, int rows, const std::int32_t *offsets, cudaStream_t stream);

  // Ragged row p is row gather[p] of `source`, or row p if `gather` is null.
  void pad(Bf16 *padded, const Bf16 *source, const std::int32_t *gather, int columns) const;
  void unpad(Bf16 *ragged, const Bf16 *padded, int columns) const;
  // Row t of `output` becomes the weighted sum of the rows that were gathered from token t.
  void combine(float *output, const float *padded, const std::int32_t *gather, const float *weights, int columns) const;

private:
  template <class... Arguments> void launch(const char *name, dim3 grid, Arguments... arguments) const;

  int experts_;
  int rows_;
  const std::int32_t *offsets_;
  cudaStream_t stream_;
  Owned<cudaLibrary_t> library_;
};

} // namespace afmoe

#endif
