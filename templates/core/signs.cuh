// Functions that scores and formulas make by negating.
#pragma once

#include "core/types.cuh"

namespace moe {

MOE_FN float negate(float x) { return -x; }

MOE_FN float max_nan(float a, float b) { return -min_nan(-a, -b); }

} // namespace moe
