// How evenly a batch was routed.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "Distributions/LoadPage.h"
#include "Support/Json.h"
#include "Tensor/Tensor.h"

namespace moegen::tool {

// With what it got, and no layer.
LayerLoad load_of(const RouterSpec &spec, const Tensors &inputs, const Tensors &outputs, std::optional<int> rank_count);

// Histograms for one layer, and a table for several.
std::string load_text(std::span<const LayerLoad> layers);
Json load_json(std::span<const LayerLoad> layers);

} // namespace moegen::tool
