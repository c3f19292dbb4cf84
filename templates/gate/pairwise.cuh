// A logit is the sum of its slices in one fixed tree, of neighbours first. A part is any whole branch of that tree, so
// the bits do not depend on how the slices were shared among blocks.
#pragma once

#include "core/types.cuh"

namespace moe {

template <int Count, int First = 0, int Size = kNextPowerOfTwo<Count>>
MOE_FN float add_pairwise(const float (&x)[Count]) {
  if constexpr (Size == 1)
    return x[First];
  else if constexpr (First + Size / 2 >= Count)
    return add_pairwise<Count, First, Size / 2>(x);
  else
    return add(add_pairwise<Count, First, Size / 2>(x), add_pairwise<Count, First + Size / 2, Size / 2>(x));
}

} // namespace moe
