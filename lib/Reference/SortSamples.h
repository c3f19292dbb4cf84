// Made-up inputs for a sort.
#pragma once

#include <cstdint>

#include "Tensor/Tensor.h"
#include "moegen/sort.h"

namespace moegen {

// The ids and weights, which a router would supply.
Tensors sample_slots(const SortSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed);
// The block size and the map.
Tensors sample_sort_settings(const SortSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed);

} // namespace moegen
