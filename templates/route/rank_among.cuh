// A key's place among a few in shared memory, by counting.
#pragma once

#include "core/intrinsics/compare.cuh"
#include "core/types.cuh"

namespace moe {

// The next float up. That of +inf is a NaN.
MOE_FN float next_above(float x) {
  const u32 bits = bits_of(add(x, 0.0F)); // -0 becomes +0
  return float_of(bits + (static_cast<i32>(bits) < 0 ? ~0U : 1U));
}

// How many of `Count` keys come before `mine`, which is keys[index]. Of equal keys, the earlier one comes first. NaN is
// no key: it comes before none, and its own rank is `Count` or more.
//
// A tie costs nothing, since later keys are compared with the next float above `mine`. They are read in fours, and
// step s reads four number (s ^ own). That is a later four if `own` lacks the highest bit of s, so three bits of the
// index settle every step. For index 21, `own` is 101 in binary:
//   step     1    2    3    4    5    6    7
//   four     4    7    6    1    0    3    2
//   later    no   yes  yes  no   no   no   no
template <int Count> MOE_FN i32 rank_among(const float *keys, u32 index, float mine) {
  static_assert(Count == kNextPowerOfTwo<Count> && 4 <= Count && Count <= 32);
  constexpr float kZero = 0x1.8p23F; // around here, a float's low bits count in ones
  const u32 own = index / 4;
  const float above = next_above(mine);
  float beaten[4] = {is_nan(mine) ? kZero - Count : kZero};
#pragma unroll
  for (u32 step = 0; step < Count / 4; ++step) {
    const auto others = reinterpret_cast<const Vector<float, 4> *>(keys)[step ^ own];
    const u32 highest = step >= 4 ? 4 : min(step, 2U);
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      const bool later = step == 0 ? i >= index % 4 : (own & highest) == 0;
      const float one = one_unless_at_most(later ? above : mine, others.at[i]);
      beaten[i] = step == 0 && i > 0 ? one : add(beaten[i], one);
    }
  }
  const float total = add(add(beaten[0], beaten[1]), add(beaten[2], beaten[3]));
  return static_cast<i32>(bits_of(kZero + Count)) - static_cast<i32>(bits_of(total));
}

} // namespace moe
