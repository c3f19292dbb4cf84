// What the schedules of every kind of kernel have in common.
#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include "Support/Text.h"

namespace moegen {

inline constexpr int kWarpSize = 32;
inline constexpr int kMostSharedBytes = 48 << 10;

constexpr bool is_power_of_two(int value, int highest) {
  return value >= 1 && value <= highest && std::has_single_bit(static_cast<unsigned>(value));
}

constexpr int next_power_of_two(int value) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(value))); }

constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

// How far apart two sizes are.
inline double doublings(double a, double b) { return std::abs(std::log2(a / b)); }

// The least first. Ties are settled by the schedules themselves, and not by the order in which they are listed.
template <class Part, class Penalty> std::vector<Part> by_penalty(std::vector<Part> parts, const Penalty &penalty) {
  std::ranges::sort(parts, {}, [&](const Part &part) { return std::pair(penalty(part), part); });
  return parts;
}

// In a name such as "warp-rows4-vec4", the number that follows `word`; else `usual`.
inline int number_after(std::string_view name, std::string_view word, int usual = 0) {
  for (const std::string &part : split(name, '-'))
    if (part.starts_with(word))
      std::from_chars(part.data() + word.size(), part.data() + part.size(), usual);
  return usual;
}

// A name is right only if it is the very one that its reading prints.
template <class Part> std::optional<Part> if_named(const Part &part, std::string_view name) {
  return part.name() == name ? std::optional(part) : std::nullopt;
}

} // namespace moegen
