// A softmax's terms, worked out while the finalists are being ranked.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "route/exp_below.cuh"
#include "route/keys.cuh"

namespace moe {

// Called by: any thread; the result, by all 32 lanes of a warp. Shared memory: none. Barriers: none.
MOE_FN auto carry_term() {
  return [](float key, u32 /*expert*/) { return exp_below(key, decode_key(warp_max(encode_key(key)))); };
}

} // namespace moe
