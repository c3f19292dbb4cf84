// Sorting a lane's own values by a network, best first. Every index is a constant, so the values stay in registers.
#pragma once

#include "core/types.cuh"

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

} // namespace moe
