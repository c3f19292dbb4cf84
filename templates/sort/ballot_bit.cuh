// One bit of every lane's id.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "core/types.cuh"

namespace moe {

// The lanes whose `x` has this bit. It is tested as the sign: given many masks, ptxas unpacks them into predicates all
// at once, and fails for lack of those.
MOE_FN u32 ballot_bit(u32 x, int bit) { return ballot(static_cast<i32>(keep_apart(x << (31 - bit))) < 0); }

} // namespace moe
