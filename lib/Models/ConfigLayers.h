// The ways in which configs say which layers have a router.
#pragma once

#include <functional>
#include <vector>

#include "Kernel/FieldChecks.h"
#include "Models/ConfigKeys.h"

namespace moegen {

using Layers = std::vector<int>;

int layer_count(const Config &config);
Layers layers_where(int count, const std::function<bool(int)> &wanted);
Layers layers_from(const Config &config, int first);
inline Layers all_layers(const Config &config) { return layers_from(config, 0); }

// A list with an entry for each layer. Entries past the last layer, which are those of draft layers, are dropped.
Json per_layer(const Config &config, std::string_view key);
// The layers whose entry in such a list is `wanted`.
Layers layers_of_kind(const Config &config, std::string_view key, std::string_view wanted, Spellings known);
// The layers that a key names, as [1, 2] or as "1,2".
Layers listed_layers(const Config &config, std::string_view key);

// By mlp_layer_types, or else by first_k_dense_replace and moe_layer_freq, which is a period or a list of 0 and 1.
Layers sparse_layers(const Config &config, std::optional<int> usual_dense);
// By decoder_sparse_step and mlp_only_layers.
Layers qwen_layers(const Config &config);
Layers ernie_layers(const Config &config);
Layers jamba_layers(const Config &config);
Layers llama4_layers(const Config &config);
Layers nemotron_layers(const Config &config);

} // namespace moegen
