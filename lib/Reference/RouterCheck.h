// Judges the outputs of a router that has no gate and no sort.
#pragma once

#include <cstdint>

#include "Reference/Verdict.h"
#include "Tensor/Tensor.h"

namespace moegen {

Verdict check_routing(const RouterSpec &spec, const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows);

} // namespace moegen
