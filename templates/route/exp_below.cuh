// A softmax's terms.
#pragma once

#include "core/intrinsics/fast_exp.cuh"
#include "core/types.cuh"

namespace moe {

// exp(x - top), where the values equal to an infinite top get 1. Only they make the difference NaN.
MOE_FN float exp_below(float x, float top) { return fast_exp2(mul(min(sub(nan_to_lowest(x), top), 0.0F), kLog2E)); }

} // namespace moe
