// Limits that several kinds share, and the arithmetic of sizes.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace moegen {

inline constexpr std::int64_t kMostRows = std::numeric_limits<std::int32_t>::max();
inline constexpr int kMostExperts = 4096;
inline constexpr int kMostTopK = 64;
inline constexpr int kMostLayers = 4096;

inline constexpr int kWarpSize = 32;
// That a kernel can declare. More must be dynamic.
inline constexpr int kMostSharedBytes = 48 << 10;

constexpr int next_power_of_two(int value) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(value))); }

constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

// How far apart two sizes are.
inline double doublings(double a, double b) { return std::abs(std::log2(a / b)); }

} // namespace moegen
