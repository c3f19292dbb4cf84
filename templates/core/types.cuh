// Element types, and the small vocabulary that the other headers share.
#pragma once

#include "core/intrinsics/basic.cuh"

namespace moe {

using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using u8 = unsigned char;
using f32 = float;
struct bf16 {
  unsigned short bits;
};
struct f16 {
  unsigned short bits;
};

// Moves with one instruction.
template <class T, int Count> struct alignas(sizeof(T) * Count) Vector {
  T at[Count];
};

template <int A, int B> constexpr int kCeilDiv = (A + B - 1) / B;
template <int A, int B> constexpr int kRoundUp = kCeilDiv<A, B> * B;
template <int A, int B> constexpr int kMin = A < B ? A : B;
// The largest power of two, up to `Most`, that divides `Size`.
template <int Size, int Most> constexpr int kEvenShare = kMin<(Size & -Size), Most>;
template <int N> constexpr int kNextPowerOfTwo = 2 * kNextPowerOfTwo<(N + 1) / 2>;
template <> inline constexpr int kNextPowerOfTwo<1> = 1;

[[maybe_unused]] constexpr float kLog2E = 1.44269504F;

MOE_FN float infinity() { return float_of(0x7f800000U); }
MOE_FN float not_a_number() { return float_of(0x7fffffffU); }
MOE_FN bool is_nan(float x) { return x != x; }
MOE_FN float nan_to_lowest(float x) { return max(x, -infinity()); }
MOE_FN float nan_to_zero(float x) { return is_nan(x) ? 0.0F : x; }
MOE_FN u32 max(u32 a, u32 b) { return a > b ? a : b; }
MOE_FN u32 min(u32 a, u32 b) { return a < b ? a : b; }

} // namespace moe
