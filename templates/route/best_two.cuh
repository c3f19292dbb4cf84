// What a group is judged by.
#pragma once

#include "core/lanes.cuh"
#include "core/network.cuh"

namespace moe {

// The best two of some values, NaN being the worst.
struct BestTwo {
  float first;
  float second;

  MOE_FN BestTwo with(BestTwo other) const {
    return {max(first, other.first), max(worse(first, other.first), max(second, other.second))};
  }
};

template <int First, int Count, int Size> MOE_FN BestTwo best_two(const float (&x)[Size]) {
  if constexpr (Count == 1)
    return {x[First], not_a_number()};
  else if constexpr (Count == 2)
    return {max(x[First], x[First + 1]), worse(x[First], x[First + 1])};
  else
    return best_two<First, kRoundUp<Count / 2, 2>>(x).with(
        best_two<First + kRoundUp<Count / 2, 2>, Count - kRoundUp<Count / 2, 2>>(x));
}

// The sum of the best one or two values that `Team` neighbouring lanes hold.
template <int Top, int Team, int Each> MOE_FN float sum_of_teams_best(const float (&x)[Each]) {
  BestTwo best = best_two<0, Each>(x);
#pragma unroll
  for (int mask = 1; mask < Team; mask *= 2)
    best = best.with({shuffle_xor(best.first, mask), shuffle_xor(best.second, mask)});
  return Top == 1 ? best.first : add(best.first, best.second);
}

} // namespace moe
