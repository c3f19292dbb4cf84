// Which layers `run --distribution` routes, and what each is dealt.
#pragma once

#include <optional>
#include <vector>

#include "Distributions/Source.h"
#include "Tensor/Tensor.h"

namespace moegen::tool {

struct ForcedLayer {
  std::optional<int> number; // none, for a source that serves every layer
  LayerDistribution distribution;
};

// The source's own `entry`, or else the model's `layer`, or else all that there are.
std::vector<ForcedLayer> forced_layers(const Source &source, const std::vector<int> &routed, std::optional<int> layer,
                                       std::optional<int> entry);

// Adds `deck` and `deck_turn`, and says how the load falls short, if it does.
std::optional<std::string> add_deck(const RouterSpec &spec, const ForcedLayer &layer, std::uint64_t seed,
                                    Tensors &inputs);

} // namespace moegen::tool
