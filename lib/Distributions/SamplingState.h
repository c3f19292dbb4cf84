#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "Distributions/Distribution.h"
#include "Distributions/LoadState.h"
#include "Distributions/Offsets.h"

namespace moegen {

void check_sampling_sizes(int experts, int layers);

// What routers with `select: sample` draw from.
class SamplingState : public LoadState {
public:
  SamplingState(int experts, int layers, std::uint64_t seed, std::shared_ptr<const Device> device);

  void set(std::string_view source) const override;
  void set(int layer, std::span<const double> weights) const override;
  void bind(int layer, RouteArgs &args) const override;
  void advance(void *stream) const override { seeds_.advance(stream); }

private:
  void check_layer(int layer) const;
  void upload(int first_layer, std::span<const LayerDistribution> distributions) const;

  int experts_;
  int layers_;
  std::size_t pitch_; // floats from one layer's distribution to the next, which keeps them aligned for vector loads
  std::shared_ptr<const Device> device_;
  Offsets seeds_;
  std::shared_ptr<float> distributions_;
  std::shared_ptr<std::int32_t> modes_;
};

} // namespace moegen
