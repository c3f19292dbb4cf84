// The distributions that `select: sample` draws experts from.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "Kinds/Router/Meaning.h"

namespace moegen {

struct LayerDistribution {
  SampleMode mode;
  std::vector<float> probabilities; // one for each expert; they sum to about 1
};

// As many as the source holds. It is `real`, `uniform`, `balanced`, `zipf:S`, `hot:N:SHARE`, or the path of a JSON or
// CSV file.
std::vector<LayerDistribution> read_distributions(std::string_view source, int experts);
// One for each of `layers` layers. A source with a single distribution serves them all.
std::vector<LayerDistribution> read_distributions(std::string_view source, int experts, int layers);

// Rescales counts. Refuses negative, NaN, infinite and all-zero values and a wrong length, naming the place.
std::vector<float> normalized(std::span<const double> weights, int experts);

// Whether a word in lower case has the form of a named source.
bool is_source_name(std::string_view name);

} // namespace moegen
