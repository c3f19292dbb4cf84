#pragma once

#include "Distributions/Deck.h"
#include "Distributions/LoadState.h"
#include "Distributions/Offsets.h"

namespace moegen {

// What routers with `deck` deal from.
class DeckState : public LoadState {
public:
  // `routed` lists the layers that have a router, if they are known.
  DeckState(const RouterSpec &spec, int layers, std::vector<int> routed, std::uint64_t seed,
            std::shared_ptr<const Device> device);

  void set(std::string_view source) const override;
  void set(int layer, std::span<const double> weights) const override;
  void bind(int layer, RouteArgs &args) const override;
  void advance(void *stream) const override { turns_.advance(stream); }

private:
  [[nodiscard]] std::int32_t *deck_of(int layer) const;
  void upload(int first_layer, std::span<const LayerDistribution> distributions) const;

  DeckShape shape_;
  int layers_;
  std::vector<int> routed_;
  std::shared_ptr<const Device> device_;
  Offsets turns_;
  std::shared_ptr<std::int32_t> decks_;
};

} // namespace moegen
