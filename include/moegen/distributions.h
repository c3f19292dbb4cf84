#ifndef MOEGEN_DISTRIBUTIONS_H
#define MOEGEN_DISTRIBUTIONS_H

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "moegen/router.h"

namespace moegen {

class LoadState;

// The loads that are forced on the routers of a model: one for each layer, all on the device. Copies share them. One
// must outlive every graph that uses them. Every layer starts as "uniform", and processes with one `seed` route alike.
class MOEGEN_EXPORT Distributions {
public:
  // For routers of this spec, which must have `deck`. `layers` counts dense ones too. Given `routed_layers`, the rising
  // numbers of those that have a router, a file may list them alone.
  Distributions(const RouterSpec &spec, int layers, std::uint64_t seed, int device,
                std::span<const int> routed_layers = {});
  // For routers with `select: sample`, which take a source's shares as the weights of their draws.
  Distributions(int experts, int layers, std::uint64_t seed, int device);

  // A name such as "real", "balanced" or "zipf:1.2", or the path of a JSON or CSV file.
  // Both wait for the device, so call them between replays and not in a capture. They compile nothing, and if they
  // throw, nothing has changed.
  void set(std::string_view source);
  // Probabilities or counts, one for each expert.
  void set(int layer, std::span<const double> weights);

  // Sets `deck` and the `deck_` members, or else `distribution`, `distribution_size`, `seed` and `sample_mode`.
  void bind(int layer, RouteArgs &args) const;

  // Launches one kernel that moves every layer on. Capture it once a step, and each replay routes afresh.
  void advance(void *stream) const;

private:
  std::shared_ptr<LoadState> state_;
};

} // namespace moegen

#endif
