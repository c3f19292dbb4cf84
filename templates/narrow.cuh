// Rounding to an element type, to nearest. What is too large for it becomes infinite.
#pragma once

#include "types.cuh"

namespace moe {

MOE_FN void narrow(f32 &target, float x) { target = x; }
MOE_FN void narrow(bf16 &target, float x) { target.bits = round_to_bf16(x); }
MOE_FN void narrow(f16 &target, float x) { target.bits = round_to_f16(x); }

} // namespace moe
