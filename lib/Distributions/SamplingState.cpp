#include "Distributions/SamplingState.h"

#include <algorithm>
#include <array>

#include "Distributions/Deck.h"
#include "Distributions/Source.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

template <class T> std::shared_ptr<T> allocate(const Device &device, std::size_t count) {
  return std::static_pointer_cast<T>(device.allocate(count * sizeof(T)));
}

template <class T> void copy(const Device &device, T *target, const std::vector<T> &values) {
  device.copy(target, values.data(), values.size() * sizeof(T));
}

std::vector<Offsets::Pair> first_offsets(std::uint64_t seed, int layers) {
  std::vector<Offsets::Pair> pairs(layers);
  for (int layer = 0; layer < layers; ++layer)
    pairs[layer].seed = layer_seed(seed, layer);
  return pairs;
}

} // namespace

void check_sampling_sizes(int experts, int layers) {
  check_range("experts", experts, 1, kMostExperts);
  check_range("layers", layers, 1, kMostLayers);
}

SamplingState::SamplingState(int experts, int layers, std::uint64_t seed, std::shared_ptr<const Device> device)
    : experts_(experts), layers_(layers), pitch_((experts + std::size_t{7}) / 8 * 8), device_(std::move(device)),
      seeds_(device_, first_offsets(seed, layers)), distributions_(allocate<float>(*device_, layers * pitch_)),
      modes_(allocate<std::int32_t>(*device_, layers)) {
  SamplingState::set("uniform");
}

void SamplingState::set(std::string_view source) const { upload(0, Source::read(source, experts_).of_layers(layers_)); }

void SamplingState::set(int layer, std::span<const double> weights) const {
  check_layer(layer);
  const auto probabilities = blaming(cat("layer ", layer), [&] { return normalized(weights, experts_); });
  upload(layer, std::array{LayerDistribution{SampleMode::Draw, probabilities}});
}

void SamplingState::bind(int layer, RouteArgs &args) const {
  check_layer(layer);
  args.distribution = distributions_.get() + layer * pitch_;
  args.distribution_size = experts_;
  args.seed = &seeds_.of(layer)->seed;
  args.sample_mode = modes_.get() + layer;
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
