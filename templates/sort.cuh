// Sorting networks, best first. Every index is a constant, so the values stay in registers.
#pragma once

#include "lanes.cuh"

namespace moe {

MOE_FN u32 worse(u32 a, u32 b) { return min(a, b); }
MOE_FN float worse(float a, float b) { return min_nan(a, b); }

template <class T> MOE_FN void order(T &first, T &second) {
  const T better = max(first, second);
  second = worse(first, second);
  first = better;
}

// Batcher's odd-even merge of the two sorted halves of x[First], x[First + Step], ... below First + Size.
// Places past the array's end would hold the worst value, so their comparisons are left out.
template <int First, int Size, int Step, class T, int Count> MOE_FN void merge_halves(T (&x)[Count]) {
  if constexpr (2 * Step < Size) {
    merge_halves<First, Size, 2 * Step>(x);
    merge_halves<First + Step, Size, 2 * Step>(x);
#pragma unroll
    for (int i = First + Step; i + Step < kMin<First + Size - Step, Count>; i += 2 * Step)
      order(x[i], x[i + Step]);
  } else if constexpr (First + Step < Count) {
    order(x[First], x[First + Step]);
  }
}

template <int First, int Size, class T, int Count> MOE_FN void sort_range(T (&x)[Count]) {
  if constexpr (Size > 1 && First + 1 < Count) {
    sort_range<First, Size / 2>(x);
    sort_range<First + Size / 2, Size / 2>(x);
    if constexpr (First + Size / 2 < Count)
      merge_halves<First, Size, 1>(x);
  }
}

template <class T, int Count> MOE_FN void sort_in_lane(T (&x)[Count]) { sort_range<0, kNextPowerOfTwo<Count>>(x); }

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
