// One MoE layer of an AfMoE model: its sizes from config.json, and random weights.
#ifndef MOEGEN_EXAMPLES_AFMOE_MODEL_H
#define MOEGEN_EXAMPLES_AFMOE_MODEL_H

#include <bit>
#include <cstdint>
#include <filesystem>
#include <random>
#include <vector>

#include "moegen/moegen.h"

namespace afmoe {

enum class Bf16 : std::uint16_t {};

inline double widen(Bf16 value) { return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16); }

std::vector<Bf16> random_bf16(std::size_t count, float deviation, std::mt19937 &random);

struct Model {
  Model(const std::filesystem::path &config_path, std::mt19937 &random);

  // An expert is three matrices, one after another: gate and up, [width, hidden], then down, [hidden, width].
  [[nodiscard]] std::int64_t matrix_size() const { return std::int64_t{hidden} * width; }
  [[nodiscard]] std::int64_t expert_size() const { return 3 * matrix_size(); }
  // Experts are overlapping windows of `pool`. They all differ, and there are no gigabytes of numbers to draw.
  [[nodiscard]] static std::int64_t expert_start(int expert) { return expert * std::int64_t{1000}; }

  moegen::RouterSpec routing;
  int hidden = 0;
  int width = 0;
  // AfMoE's shared MLP is `shared` times as wide as an expert, so it is the sum of that many. They follow the rest.
  int shared = 0;
  std::vector<float> gate; // [experts, hidden]
  std::vector<float> bias; // [experts]
  std::vector<Bf16> pool;
};

} // namespace afmoe

#endif
