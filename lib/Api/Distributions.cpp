#include "moegen/distributions.h"

#include "Distributions/DeckState.h"
#include "Distributions/SamplingState.h"
#include "Runtime/Gpu.h"
#include "Support/Errors.h"
#include "Support/Memory.h"

namespace moegen {

Distributions::Distributions(const RouterSpec &spec, int layers, std::uint64_t seed, int device,
                             std::span<const int> routed_layers) {
  spec.validate();
  if (!spec.deck)
    refuse("the spec must have deck set, or no load can be forced on its routers");
  check_sampling_sizes(spec.experts, layers);
  state_ = within_memory([&] {
    return std::make_shared<DeckState>(spec, layers, std::vector(routed_layers.begin(), routed_layers.end()), seed,
                                       std::make_shared<Gpu>(device));
  });
}

Distributions::Distributions(int experts, int layers, std::uint64_t seed, int device) {
  check_sampling_sizes(experts, layers);
  state_ = within_memory(
      [&] { return std::make_shared<SamplingState>(experts, layers, seed, std::make_shared<Gpu>(device)); });
}

void Distributions::set(std::string_view source) {
  within_memory([&] { state_->set(source); });
}

void Distributions::set(int layer, std::span<const double> weights) {
  within_memory([&] { state_->set(layer, weights); });
}

void Distributions::bind(int layer, RouteArgs &args) const { state_->bind(layer, args); }

void Distributions::advance(void *stream) const { state_->advance(stream); }

} // namespace moegen
