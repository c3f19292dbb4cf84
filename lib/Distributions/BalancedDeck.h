#pragma once

#include <cstdint>
#include <vector>

#include "Distributions/NearestLoad.h"

namespace moegen {

// Any run of its rows is as even as the group limit lets it be, over the experts and over equal runs of them.
std::vector<std::int32_t> balanced_deck(const DeckShape &shape);

} // namespace moegen
