#include "Distributions/DeckState.h"

#include <array>
#include <numeric>

#include "Distributions/Source.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Parallel.h"

namespace moegen {
namespace {

std::vector<Offsets::Pair> first_turns(std::uint64_t seed, int layers) {
  std::vector<Offsets::Pair> pairs;
  pairs.reserve(layers);
  for (int layer = 0; layer < layers; ++layer)
    pairs.push_back({layer_seed(seed, layer), first_turn(layer_seed(seed, layer))});
  return pairs;
}

} // namespace

DeckState::DeckState(const RouterSpec &spec, int layers, std::vector<int> routed, std::uint64_t seed,
                     std::shared_ptr<const Device> device)
    : shape_(spec), layers_(layers), routed_(std::move(routed)), device_(std::move(device)),
      turns_(device_, first_turns(seed, layers)),
      decks_(
          std::static_pointer_cast<std::int32_t>(device_->allocate(sizeof(std::int32_t) * layers * shape_.slots()))) {
  DeckState::set("uniform");
}

void DeckState::set(std::string_view source) const {
  upload(0, Source::read(source, shape_.experts).of_layers(layers_, routed_));
}

void DeckState::set(int layer, std::span<const double> weights) const {
  check_range("layer", layer, 0, layers_ - 1);
  const auto shares = blaming(cat("layer ", layer), [&] { return normalized(weights, shape_.experts); });
  upload(layer, std::array{LayerDistribution{SampleMode::Draw, shares}});
}

void DeckState::bind(int layer, RouteArgs &args) const {
  check_range("layer", layer, 0, layers_ - 1);
  args.deck = deck_of(layer);
  args.deck_experts = shape_.experts;
  args.deck_top_k = shape_.top_k;
  args.deck_turn = &turns_.of(layer)->offset;
}

std::int32_t *DeckState::deck_of(int layer) const { return decks_.get() + std::ptrdiff_t{layer} * shape_.slots(); }

void DeckState::upload(int first_layer, std::span<const LayerDistribution> distributions) const {
  std::vector<Offsets::Pair> turns = turns_.read();
  std::vector<int> layers(distributions.size());
  std::iota(layers.begin(), layers.end(), first_layer);
  std::vector<Deck> decks(layers.size());
  parallel_for(decks.size(),
               [&](std::size_t i) { decks[i] = make_deck(shape_, distributions[i], turns[layers[i]].seed); });

  Shortfalls shortfalls;
  for (std::size_t i = 0; i < decks.size(); ++i)
    if (const std::optional<std::string> &shortfall = decks[i].shortfall)
      shortfalls[layers[i]] = *shortfall;
  if (!shortfalls.empty())
    warn_once(summary_of(shortfalls), summary_of(shortfalls));
  for (std::size_t i = 0; i < decks.size(); ++i) {
    const std::vector<std::int32_t> &ids = decks[i].ids;
    std::int64_t &turn = turns[layers[i]].offset;
    turn = ids.empty() ? turn | kNotDealing : turn & ~kNotDealing;
    if (!ids.empty())
      device_->copy(deck_of(layers[i]), ids.data(), ids.size() * sizeof(std::int32_t));
  }
  turns_.write(turns);
}

} // namespace moegen
