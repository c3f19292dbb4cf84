#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "Distributions/Distribution.h"
#include "Runtime/Device.h"
#include "moegen/router.h"

namespace moegen {

// Unrelated seeds for the layers of one model.
std::int64_t layer_seed(std::uint64_t seed, int layer);

// The kernel of SamplingState::advance().
Kernel advance_kernel();

void check_sampling_sizes(int experts, int layers);

// moegen::Distributions, on any kind of device.
class SamplingState {
public:
  SamplingState(int experts, int layers, std::uint64_t seed, std::shared_ptr<const Device> device);

  void set(std::string_view source) const;
  void set(int layer, std::span<const double> weights) const;
  void bind(int layer, RouteArgs &args) const;
  void advance(void *stream) const;

private:
  void check_layer(int layer) const;
  void upload(int first_layer, std::span<const LayerDistribution> distributions) const;

  int experts_;
  int layers_;
  std::size_t pitch_; // floats from one layer's distribution to the next, which keeps them aligned for vector loads
  std::shared_ptr<const Device> device_;
  std::shared_ptr<const LoadedKernel> advance_;
  std::shared_ptr<float> distributions_;
  std::shared_ptr<std::int64_t> seeds_;
  std::shared_ptr<std::int32_t> modes_;
};

} // namespace moegen
