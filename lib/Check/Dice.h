// The random numbers that made-up inputs are built from.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "Tensor/Tensor.h"

namespace moegen {

inline constexpr double kInfinity = HUGE_VAL;
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kLogitDeviation = 1.5;

Tensor filled(DType dtype, std::vector<std::int64_t> shape, const std::function<double()> &next);

class Dice {
public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  bool chance(double probability) { return std::bernoulli_distribution(probability)(random_); }
  double normal(double deviation) { return deviation * normal_(random_); }
  std::int64_t between(std::int64_t lowest, std::int64_t highest) {
    return std::uniform_int_distribution(lowest, highest)(random_);
  }
  double whole(std::int64_t lowest, std::int64_t highest) { return static_cast<double>(between(lowest, highest)); }
  double one_of(const std::vector<double> &values) { return values[between(0, std::ssize(values) - 1)]; }

  Tensor normal_matrix(DType dtype, std::int64_t rows, std::int64_t columns, double deviation);

private:
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
};

} // namespace moegen
