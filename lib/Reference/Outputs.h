// What any kernel should write.
#pragma once

#include "Spec/AnySpec.h"
#include "Tensor/Tensor.h"

namespace moegen {

// Each output is worked out in float64 and rounded once. A router's later parts read what its earlier ones stored.
Tensors run_in_float64(const AnySpec &spec, const Tensors &inputs);

} // namespace moegen
