#include "Distributions/SamplingState.h"

#include <algorithm>
#include <array>

#include "Compiler/Emit/DeviceLibrary.h"
#include "Kinds/Router/Meaning.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr int kThreads = 128;

template <class T> std::shared_ptr<T> allocate(const Device &device, std::size_t count) {
  return std::static_pointer_cast<T>(device.allocate(count * sizeof(T)));
}

template <class T> void copy(const Device &device, T *target, const std::vector<T> &values) {
  device.copy(target, values.data(), values.size() * sizeof(T));
}

} // namespace

// SplitMix64's output for this step (Steele, Lea and Flood, 2014).
std::int64_t layer_seed(std::uint64_t seed, int layer) {
  std::uint64_t x = seed + (static_cast<std::uint64_t>(layer) + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return static_cast<std::int64_t>(x ^ x >> 31);
}

// It has no PDL wait, so it starts only once the routers before it have finished reading.
Kernel advance_kernel() {
  const std::string code = cat("#include \"route/advance_offsets.cuh\"\n",
                               "extern \"C\" __global__ void moe_advance_offsets(moe::i64 count, moe::u64 *seeds) {\n",
                               "  moe::advance_offsets<", kThreads, ">(count, seeds);\n}\n");
  return {.name = "moe_advance_offsets", .source = with_templates(code), .threads = kThreads};
}

void check_sampling_sizes(int experts, int layers) {
  check_range("experts", experts, 1, kMostExperts);
  check_range("layers", layers, 1, kMostLayers);
}

SamplingState::SamplingState(int experts, int layers, std::uint64_t seed, std::shared_ptr<const Device> device)
    : experts_(experts), layers_(layers), pitch_((experts + std::size_t{7}) / 8 * 8), device_(std::move(device)),
      advance_(device_->load(advance_kernel())), distributions_(allocate<float>(*device_, layers * pitch_)),
      seeds_(allocate<std::int64_t>(*device_, std::size_t{2} * layers)),
      modes_(allocate<std::int32_t>(*device_, layers)) {
  std::vector<std::int64_t> seeds;
  for (int layer = 0; layer < layers; ++layer)
    seeds.insert(seeds.end(), {layer_seed(seed, layer), 0});
  copy(*device_, seeds_.get(), seeds);
  set("uniform");
}

void SamplingState::set(std::string_view source) const { upload(0, read_distributions(source, experts_, layers_)); }

void SamplingState::set(int layer, std::span<const double> weights) const {
  check_layer(layer);
  const auto probabilities = blaming(cat("layer ", layer), [&] { return normalized(weights, experts_); });
  upload(layer, std::array{LayerDistribution{SampleMode::Draw, probabilities}});
}

void SamplingState::bind(int layer, RouteArgs &args) const {
  check_layer(layer);
  args.distribution = distributions_.get() + layer * pitch_;
  args.distribution_size = experts_;
  args.seed = seeds_.get() + std::ptrdiff_t{2} * layer;
  args.sample_mode = modes_.get() + layer;
}

void SamplingState::advance(void *stream) const {
  std::int64_t count = layers_;
  std::int64_t *seeds = seeds_.get();
  std::array<void *, 2> parameters = {&count, static_cast<void *>(&seeds)};
  advance_->launch(ceil_div(layers_, kThreads), parameters.data(), stream);
}

void SamplingState::check_layer(int layer) const { check_range("layer", layer, 0, layers_ - 1); }

void SamplingState::upload(int first_layer, std::span<const LayerDistribution> distributions) const {
  std::vector<float> probabilities;
  std::vector<std::int32_t> modes;
  for (const LayerDistribution &distribution : distributions) {
    probabilities.insert(probabilities.end(), distribution.probabilities.begin(), distribution.probabilities.end());
    modes.push_back(static_cast<std::int32_t>(distribution.mode));
    probabilities.resize(modes.size() * pitch_);
  }
  copy(*device_, distributions_.get() + first_layer * pitch_, probabilities);
  copy(*device_, modes_.get() + first_layer, modes);
}

} // namespace moegen
