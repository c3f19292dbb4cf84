#pragma once

#include <string_view>

#include "Distributions/Source.h"

namespace moegen {

// A row or a column for each layer, or a row for each layer and expert. Titles, a header and labels are taken where
// they are plain to see, and refused where they could be figures.
void read_csv_source(std::string_view text, Source &source);

} // namespace moegen
