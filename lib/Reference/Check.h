// Judges any kernel's outputs against the float64 reference.
#pragma once

#include <cstdint>
#include <limits>

#include "Reference/Verdict.h"
#include "Spec/AnySpec.h"
#include "Tensor/Tensor.h"

namespace moegen {

// Checks up to `most_rows` rows, evenly spread, the first and last among them. A sort is always checked whole.
Verdict check_outputs(const AnySpec &spec, const Tensors &inputs, const Tensors &outputs,
                      std::int64_t most_rows = std::numeric_limits<std::int64_t>::max());

} // namespace moegen
