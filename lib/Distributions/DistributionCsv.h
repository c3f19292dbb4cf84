#pragma once

#include <string_view>
#include <vector>

#include "Distributions/Distribution.h"

namespace moegen {

// A row for each layer, or one column. Titles, a header and a column of labels are skipped where they are plain to see,
// and refused where they could be figures.
std::vector<LayerDistribution> csv_distributions(std::string_view text, int experts);

} // namespace moegen
