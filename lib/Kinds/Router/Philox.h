#pragma once

#include <array>
#include <cstdint>

namespace moegen {

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
constexpr std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::array<std::uint32_t, 2> key) {
  const auto high = [](std::uint32_t a, std::uint64_t b) { return static_cast<std::uint32_t>(a * b >> 32); };
  constexpr std::uint32_t kFirst = 0xd2511f53;
  constexpr std::uint32_t kSecond = 0xcd9e8d57;
  for (int round = 0; round < 10; ++round) {
    const auto [a, b, c, d] = counter;
    counter = {high(c, kSecond) ^ b ^ key[0], c * kSecond, high(a, kFirst) ^ d ^ key[1], a * kFirst};
    key = {key[0] + 0x9e3779b9, key[1] + 0xbb67ae85};
  }
  return counter;
}

} // namespace moegen
