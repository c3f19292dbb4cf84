#include "ForcedLayers.h"

#include <cstring>

#include "Distributions/Deck.h"
#include "Support/Errors.h"

namespace moegen::tool {

std::vector<ForcedLayer> forced_layers(const Source &source, const std::vector<int> &routed, std::optional<int> layer,
                                       std::optional<int> entry) {
  if (entry && *entry < 0)
    refuse("--distribution-layer must not be negative");
  if (entry)
    return {{entry, source.entry(*entry)}};
  if (source.serves_all())
    return {{layer, source.entry(0)}};
  std::vector<int> numbers = routed.empty() || source.numbers().size() == 1 ? source.numbers() : routed;
  if (layer)
    numbers = {*layer};
  std::vector<ForcedLayer> layers;
  layers.reserve(numbers.size());
  for (const int number : numbers)
    layers.push_back({number, source.of_layer(number, {.routed = routed})});
  return layers;
}

std::optional<std::string> add_deck(const RouterSpec &spec, const ForcedLayer &layer, std::uint64_t seed,
                                    Tensors &inputs) {
  const DeckShape shape(spec);
  const std::int64_t own_seed = layer_seed(seed, layer.number.value_or(0));
  Deck deck = make_deck(shape, layer.distribution, own_seed);
  inputs["deck_turn"] =
      Tensor::of(DType::I64, {1}, {deck.ids.empty() ? -1 : static_cast<double>(first_turn(own_seed))});
  deck.ids.resize(shape.slots());
  std::string &bytes = (inputs["deck"] = Tensor::zeros(DType::I32, {shape.rows, shape.top_k})).bytes;
  std::memcpy(bytes.data(), deck.ids.data(), bytes.size());
  return deck.shortfall;
}

} // namespace moegen::tool
