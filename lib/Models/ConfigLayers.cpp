#include "Models/ConfigLayers.h"

#include <algorithm>

#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

int period(const Config &config, std::string_view key, int usual = 1) {
  return config.integer(key, 1, kMostLayers, usual);
}

} // namespace

int layer_count(const Config &config) { return config.integer("num_hidden_layers", 1, kMostLayers); }

Layers layers_where(int count, const std::function<bool(int)> &wanted) {
  check_layer_count(count);
  Layers layers;
  for (int layer = 0; layer < count; ++layer)
    if (wanted(layer))
      layers.push_back(layer);
  return layers;
}

Layers layers_from(const Config &config, int first) {
  return layers_where(layer_count(config), [&](int layer) { return layer >= first; });
}

Json per_layer(const Config &config, std::string_view key) {
  Json entries = config.list(key);
  const int count = layer_count(config);
  if (std::cmp_less(entries.size(), count))
    refuse(config.path(key), " has ", counted(entries.size(), "entry", "entries"), ", for ", counted(count, "layer"));
  entries.erase(entries.begin() + count, entries.end());
  return entries;
}

Layers layers_of_kind(const Config &config, std::string_view key, std::string_view wanted, Spellings known) {
  const Json kinds = per_layer(config, key);
  return layers_where(layer_count(config), [&](int layer) {
    return as_choice(kinds[layer], cat(config.path(key), '[', layer, ']'), known) == wanted;
  });
}

Layers listed_layers(const Config &config, std::string_view key) {
  Json entries = Json::array();
  if (config.at(key).is_string()) {
    for (const std::string &word : split(config.word(key, ""), ','))
      if (!trim(word).empty())
        entries.push_back(word);
  } else {
    entries = config.list(key);
  }
  std::vector<bool> listed(kMostLayers);
  for (const Json &entry : entries)
    listed[as_int_within(entry, cat("an entry of ", config.path(key)), 0, kMostLayers - 1)] = true;
  return layers_where(layer_count(config), [&](int layer) -> bool { return listed[layer]; });
}

Layers sparse_layers(const Config &config, std::optional<int> usual_dense) {
  if (config.has("mlp_layer_types"))
    return layers_of_kind(config, "mlp_layer_types", "sparse", {"dense", "sparse"});
  if (config.is_list("moe_layer_freq")) {
    const Json sparse = per_layer(config, "moe_layer_freq");
    return layers_where(layer_count(config), [&](int layer) {
      return as_bool(sparse[layer], cat(config.path("moe_layer_freq"), '[', layer, ']'));
    });
  }
  const int dense = config.integer("first_k_dense_replace", 0, kMostLayers, usual_dense);
  const int step = period(config, "moe_layer_freq");
  return layers_where(layer_count(config), [&](int layer) { return layer >= dense && layer % step == 0; });
}

Layers qwen_layers(const Config &config) {
  const int step = period(config, "decoder_sparse_step");
  const Layers dense = config.has("mlp_only_layers") ? listed_layers(config, "mlp_only_layers") : Layers();
  return layers_where(layer_count(config),
                      [&](int layer) { return (layer + 1) % step == 0 && !std::ranges::binary_search(dense, layer); });
}

Layers ernie_layers(const Config &config) {
  constexpr int kToTheEnd = -1;
  // In the engines' form of the vision model, a bound is a pair: the text experts', and the image experts'.
  const auto bounds = [&](std::string_view key, int lowest, int usual) {
    if (!config.is_list(key) || config.list(key).empty())
      return std::vector{config.integer(key, lowest, kMostLayers, usual)};
    std::vector<int> values;
    for (const Json &entry : config.list(key))
      values.push_back(as_int_within(entry, cat("an entry of ", config.path(key)), lowest, kMostLayers));
    return values;
  };
  const int first = std::ranges::min(bounds("moe_layer_start_index", 0, 1));
  const int last = std::ranges::max(bounds("moe_layer_end_index", kToTheEnd, kToTheEnd));
  const int step = period(config, "moe_layer_interval");
  return layers_where(layer_count(config), [&](int layer) {
    return (layer + 1) % step == 0 && layer >= first && (last == kToTheEnd || layer <= last);
  });
}

Layers jamba_layers(const Config &config) {
  const int step = period(config, "expert_layer_period", 2);
  const int offset = config.integer("expert_layer_offset", 0, step - 1, 1);
  return layers_where(layer_count(config), [&](int layer) { return layer % step == offset; });
}

Layers llama4_layers(const Config &config) {
  if (config.has("moe_layers"))
    return listed_layers(config, "moe_layers");
  const int step = period(config, "interleave_moe_layer_step");
  return layers_where(layer_count(config), [&](int layer) { return (layer + 1) % step == 0; });
}

// The list or the pattern gives the number of layers too: num_hidden_layers may be absent, and is not believed.
Layers nemotron_layers(const Config &config) {
  if (const std::string_view key = config.spelling({"layers_block_type", "layer_types"}); config.has(key)) {
    const Json kinds = config.list(key);
    return layers_where(static_cast<int>(kinds.size()), [&](int layer) {
      return as_choice(kinds[layer], cat(config.path(key), '[', layer, ']'),
                       {"moe", "mlp", "mamba", "attention", "linear_attention", "full_attention"}) == "moe";
    });
  }
  const std::string field = config.path("hybrid_override_pattern");
  const std::string pattern(trim(as_string(config.at("hybrid_override_pattern"), field)));
  if (const std::size_t at = pattern.find_first_not_of("ME*-"); at != std::string::npos)
    refuse(field, " must be made of M, E, * and -, which layer ", at, " is not");
  return layers_where(static_cast<int>(pattern.size()), [&](int layer) { return pattern[layer] == 'E'; });
}

} // namespace moegen
