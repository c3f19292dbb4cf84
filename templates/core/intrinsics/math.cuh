// For any argument, to a few units in the last place.
#pragma once

#include "core/intrinsics/basic.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

MOE_FN float div(float a, float b) { return __fdiv_rn(a, b); }
MOE_FN float exp(float x) { return expf(x); }
MOE_FN float log(float x) { return logf(x); }
MOE_FN float log1p(float x) { return log1pf(x); }
MOE_FN float tanh(float x) { return tanhf(x); }
MOE_FN float erf(float x) { return erff(x); }
MOE_FN float pow(float a, float b) { return powf(a, b); }

} // namespace moe
#endif
