// Sorting the values of all the lanes of a row, best first.
#pragma once

#include "core/lanes.cuh"
#include "core/network.cuh"

namespace moe {

// A bitonic merge across `Span` lanes, whose halves each hold a sorted list. The upper lane of a pair holds its
// values negated, which turns its min into the same max as its partner's.
template <int Span, class L, int Count> MOE_FN void merge_across_lanes(float (&x)[Count]) {
  float sign = 1.0F;
#pragma unroll
  for (int distance = Span / 2; distance > 0; distance /= 2) {
    const bool mirror = distance == Span / 2;
    const float next_sign = (L::lane() & distance) != 0 ? -1.0F : 1.0F;
    float mine[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i)
      mine[i] = mul(x[i], sign * next_sign);
#pragma unroll
    for (int i = 0; i < Count; ++i)
      x[i] = max(mine[i], -shuffle_xor(mine[mirror ? Count - 1 - i : i], mirror ? Span - 1 : distance));
    sign = next_sign;
  }
#pragma unroll
  for (int i = 0; i < Count; ++i)
    x[i] = mul(x[i], sign);
#pragma unroll
  for (int distance = Count / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (int i = 0; i < Count; ++i)
      if ((i & distance) == 0)
        order(x[i], x[i | distance]);
  }
}

// Lane l ends with ranks l * Count onwards. No value may be NaN.
template <class L, int Span = L::kLanes, int Count> MOE_FN void sort_across_lanes(float (&x)[Count]) {
  static_assert(Count == kNextPowerOfTwo<Count>);
  if constexpr (Span == 1) {
    sort_in_lane(x);
  } else {
    sort_across_lanes<L, Span / 2>(x);
    merge_across_lanes<Span, L>(x);
  }
}

} // namespace moe
