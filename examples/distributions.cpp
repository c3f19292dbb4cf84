// Steps a model of 32 layers through three routing distributions, with one CUDA graph and no compile between them.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>

#include <cuda_runtime_api.h>

#include "moegen/moegen.h"

namespace {

constexpr int kLayers = 32;
constexpr std::int64_t kRows = 512;
constexpr int kSteps = 20;

void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(cudaGetErrorString(status));
}

// Managed memory keeps the example short. Any device memory will do.
template <class T> auto zeros(std::size_t count) {
  void *memory = nullptr;
  check(cudaMallocManaged(&memory, count * sizeof(T)));
  std::fill_n(static_cast<T *>(memory), count, T{});
  return std::unique_ptr<T, decltype(&cudaFree)>(static_cast<T *>(memory), cudaFree);
}

// From here on a compile would throw, and no kernel could come from the cache either. Returns the new, empty cache.
std::filesystem::path forbid_compiles() {
  std::string folder = std::filesystem::temp_directory_path() / "moe-gen-example-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    throw std::runtime_error("cannot create " + folder);
  setenv("MOEGEN_CACHE_DIR", folder.c_str(), 1);
  setenv("MOEGEN_CACHE_ONLY", "1", 1);
  return folder;
}

// The busiest expert of any layer, over the average one.
double max_over_mean(std::span<const std::int64_t> load) {
  return static_cast<double>(std::ranges::max(load) * std::ssize(load)) /
         std::accumulate(load.begin(), load.end(), 0.0);
}

} // namespace

int main() try {
  auto spec = moegen::RouterSpec::from_model("deepseek-v3");
  spec.deck = true;
  spec.count_logical = true;
  const moegen::Router router(spec, /*device=*/0);
  moegen::Distributions distributions(spec, kLayers, /*seed=*/1, /*device=*/0);
  const std::filesystem::path cache = forbid_compiles();

  const auto logits = zeros<float>(kRows * spec.experts);
  const auto bias = zeros<float>(spec.experts);
  const auto weights = zeros<float>(kRows * spec.top_k);
  const auto ids = zeros<std::int32_t>(kRows * spec.top_k);
  const std::size_t experts = spec.experts;
  const auto counters = zeros<std::int64_t>(kLayers * experts);
  const std::span load(counters.get(), kLayers * experts);

  // One step of the model, captured once.
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int layer = 0; layer < kLayers; ++layer) {
    moegen::RouteArgs args = {.rows = kRows,
                              .logits = logits.get(),
                              .weights = weights.get(),
                              .ids = ids.get(),
                              .bias = bias.get(),
                              .logical_load = &load[layer * experts]};
    distributions.bind(layer, args);
    router.launch(args, stream);
  }
  distributions.advance(stream); // so that the next replay draws afresh
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t step = nullptr;
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiateWithFlags(&step, graph, 0));

  for (const char *source : {"balanced", "zipf:1", "hot:8:0.2"}) {
    distributions.set(source);
    std::ranges::fill(load, 0);
    for (int i = 0; i < kSteps; ++i)
      check(cudaGraphLaunch(step, stream));
    check(cudaStreamSynchronize(stream));
    std::printf("%-10s  max over mean load: %5.2f\n", source, max_over_mean(load));
  }
  check(cudaGraphExecDestroy(step));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));

  if (!std::filesystem::is_empty(cache))
    throw std::runtime_error("something was compiled into " + cache.string());
  std::filesystem::remove(cache);
  std::printf("Nothing was compiled: compiles were forbidden, and the cache is still empty.\n");
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
