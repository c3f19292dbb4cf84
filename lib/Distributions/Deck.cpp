#include "Distributions/Deck.h"

#include <algorithm>
#include <cmath>

#include "Distributions/BalancedDeck.h"
#include "Distributions/ShuffledDeck.h"
#include "Distributions/Shuffler.h"
#include "Support/Figures.h"
#include "Support/Text.h"

namespace moegen {
namespace {

constexpr double kNoticeableShare = 1e-3;

std::optional<std::string> shortfall_in(const DeckShape &shape, const std::vector<std::int32_t> &ids,
                                        std::span<const float> shares) {
  const double slot = 1.0 / shape.slots();
  std::vector<double> lacking(shares.begin(), shares.end());
  for (const std::int32_t id : ids)
    lacking[id] -= slot;
  double moved = 0;
  for (const double share : lacking)
    moved += share > slot ? share : 0;
  if (moved < kNoticeableShare)
    return std::nullopt;
  const auto worst = std::ranges::max_element(lacking) - lacking.begin();
  return cat("with ", counted(shape.top_k, "different expert"), " a row",
             shape.groups == 1 ? "" : cat(" from ", shape.groups_kept, " of ", shape.groups, " groups"),
             ", the nearest load that was found moves ", percent(moved), " to other experts; expert ", worst, " gets ",
             percent(shares[worst] - lacking[worst]), " and not ", percent(shares[worst]));
}

} // namespace

Deck make_deck(const DeckShape &shape, const LayerDistribution &distribution, std::uint64_t seed) {
  if (distribution.mode == SampleMode::TopK)
    return {};
  std::vector<std::int32_t> ids = distribution.mode == SampleMode::RoundRobin
                                      ? balanced_deck(shape)
                                      : shuffled_deck(shape, distribution.probabilities, seed);
  std::optional<std::string> shortfall = shortfall_in(shape, ids, distribution.probabilities);
  return {std::move(ids), std::move(shortfall)};
}

std::int64_t layer_seed(std::uint64_t seed, int layer) {
  return static_cast<std::int64_t>(Shuffler(seed, layer).next());
}

std::string summary_of(const Shortfalls &shortfalls) {
  const auto &[layer, shortfall] = *shortfalls.begin();
  return cat(shortfalls.size() == 1 ? "the load that was asked for is out of reach: "
                                    : cat("the load that was asked for is out of reach in ", shortfalls.size(),
                                          " layers; in layer ", layer, ", "),
             shortfall);
}

} // namespace moegen
