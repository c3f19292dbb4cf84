// The rows of ids that a router with `deck` deals from.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "Distributions/Distribution.h"
#include "Distributions/NearestLoad.h"

namespace moegen {

// Its sign bit stops the dealing, and leaves the count of steps.
inline constexpr std::int64_t kNotDealing = INT64_MIN;

struct Deck {
  std::vector<std::int32_t> ids;        // [rows, top_k]; empty for `real`
  std::optional<std::string> shortfall; // how its load differs from the one that was asked for, beyond rounding
};

// Each row has different experts, from no more groups than the router keeps.
Deck make_deck(const DeckShape &shape, const LayerDistribution &distribution, std::uint64_t seed);

// Unrelated seeds for the layers of one model.
std::int64_t layer_seed(std::uint64_t seed, int layer);
// The turn at which a deck of that seed starts.
inline std::int64_t first_turn(std::uint64_t seed) { return static_cast<std::int64_t>(seed >> 32); }

using Shortfalls = std::map<int, std::string>;
// One line for all these layers, of which there is at least one.
std::string summary_of(const Shortfalls &shortfalls);

} // namespace moegen
