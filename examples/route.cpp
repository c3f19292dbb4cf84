// Routes a few tokens as DeepSeek-V3 does, through the C++ API.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>
#include <stdexcept>

#include <cuda_runtime_api.h>

#include "moegen/moegen.h"

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(cudaGetErrorString(status));
}

// Managed memory keeps the example short. Any device memory will do.
template <class T> auto allocate(std::size_t count) {
  void *memory = nullptr;
  check(cudaMallocManaged(&memory, count * sizeof(T)));
  return std::unique_ptr<T, decltype(&cudaFree)>(static_cast<T *>(memory), cudaFree);
}

} // namespace

int main() try {
  // Once: this compiles the kernels for every row count, or finds them in the cache.
  const auto spec = moegen::RouterSpec::from_model("deepseek-v3");
  const moegen::Router router(spec, /*device=*/0);

  constexpr int kRows = 4;
  const auto logits = allocate<float>(kRows * spec.experts);
  const auto bias = allocate<float>(spec.experts);
  const auto weights = allocate<float>(kRows * spec.top_k);
  const auto ids = allocate<std::int32_t>(kRows * spec.top_k);
  for (int i = 0; i < kRows * spec.experts; ++i)
    logits.get()[i] = 3 * std::sin(static_cast<float>(i));
  std::fill_n(bias.get(), spec.experts, 0.0F);

  // For each batch: this only enqueues a kernel, so it can be captured in a graph.
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  router.launch({.rows = kRows, .logits = logits.get(), .weights = weights.get(), .ids = ids.get(), .bias = bias.get()},
                stream);
  check(cudaStreamSynchronize(stream));
  check(cudaStreamDestroy(stream));

  for (int column = 0; column < spec.top_k; ++column)
    std::printf("row 0: expert %3d, weight %.4f\n", ids.get()[column], weights.get()[column]);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
