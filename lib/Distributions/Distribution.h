// One layer's share of the load on each expert.
#pragma once

#include <span>
#include <vector>

#include "Kinds/Router/Meaning.h"

namespace moegen {

struct LayerDistribution {
  SampleMode mode;                  // TopK for `real`, and RoundRobin for `balanced`
  std::vector<float> probabilities; // one for each expert; they sum to about 1
};

// Rescales counts. Refuses negative, NaN, infinite and all-zero values and a wrong length, naming the place.
std::vector<float> normalized(std::span<const double> weights, int experts);

LayerDistribution even_distribution(SampleMode mode, int experts);

} // namespace moegen
