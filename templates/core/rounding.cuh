// Rounding to an element type, to nearest. What is too large for the type becomes infinite by `narrow`, and its largest
// value by `put`. core/half.cuh adds the 16-bit types.
#pragma once

#include "core/types.cuh"

namespace moe {

// NaN stays NaN.
MOE_FN float saturate(float x, float largest) { return -min_nan(-min_nan(x, largest), largest); }

MOE_FN void narrow(f32 &target, float x) { target = x; }
MOE_FN void put(f32 *target, float x) { *target = saturate(x, 0x1.fffffep127F); }
template <class Id> MOE_FN void put(Id *target, i32 id) { *target = static_cast<Id>(id); }

} // namespace moe
