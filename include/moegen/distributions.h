#ifndef MOEGEN_DISTRIBUTIONS_H
#define MOEGEN_DISTRIBUTIONS_H

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "moegen/router.h"

namespace moegen {

class SamplingState;

// What the routers of a model draw from, with `select: sample`: a distribution, a mode and a seed for each layer,
// all on the device. Copies share them. One must outlive every graph that uses them.
class MOEGEN_EXPORT Distributions {
public:
  // Every layer starts as "uniform". Processes that are given one `seed` draw alike.
  Distributions(int experts, int layers, std::uint64_t seed, int device);

  // "real", "uniform", "balanced", "zipf:S", "hot:N:SHARE", or the path of a JSON or CSV file.
  // Both wait for the device, so call them between replays and not in a capture. They compile nothing, and if they
  // throw, nothing has changed.
  void set(std::string_view source);
  // Probabilities or counts, one for each expert.
  void set(int layer, std::span<const double> weights);

  // Sets `distribution`, `distribution_size`, `seed` and `sample_mode`.
  void bind(int layer, RouteArgs &args) const;

  // Launches one kernel that moves every layer's offset on. Capture it once a step, and each replay draws afresh.
  void advance(void *stream) const;

private:
  std::shared_ptr<SamplingState> state_;
};

} // namespace moegen

#endif
