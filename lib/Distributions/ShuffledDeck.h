#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "Distributions/NearestLoad.h"

namespace moegen {

// Random rows, in which each expert has its share of the slots, or the nearest that could be found.
std::vector<std::int32_t> shuffled_deck(const DeckShape &shape, std::span<const float> shares, std::uint64_t seed);

} // namespace moegen
