#include "Distributions/Distribution.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen {

std::vector<float> normalized(std::span<const double> weights, int experts) {
  if (std::ssize(weights) != experts)
    refuse(counted(weights.size(), "value"), " for ", counted(experts, "expert"));
  double largest = 0;
  for (int expert = 0; expert < experts; ++expert) {
    if (!std::isfinite(weights[expert]) || weights[expert] < 0)
      refuse("expert ", expert, " must be a finite number, 0 or more, not ", weights[expert]);
    largest = std::max(largest, weights[expert]);
  }
  if (largest == 0)
    refuse("every expert has 0; at least one must have more");
  // In units of the largest, the sum cannot overflow.
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0,
                                       [&](double sum, double weight) { return sum + weight / largest; });
  std::vector<float> probabilities;
  probabilities.reserve(experts);
  for (const double weight : weights)
    probabilities.push_back(static_cast<float>(weight / largest / total));
  return probabilities;
}

LayerDistribution even_distribution(SampleMode mode, int experts) {
  return {mode, normalized(std::vector<double>(experts, 1), experts)};
}

} // namespace moegen
