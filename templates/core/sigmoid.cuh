// The logistic function.
#pragma once

#include "core/intrinsics/fast_exp.cuh"
#include "core/types.cuh"

namespace moe {

MOE_FN float sigmoid(float x) { return fast_reciprocal(add(1.0F, fast_exp2(mul(x, -kLog2E)))); }

} // namespace moe
