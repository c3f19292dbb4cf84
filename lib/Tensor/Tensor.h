// Tensors in host memory.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "moegen/spec.h"

namespace moegen {

struct Tensor {
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;
  std::string bytes; // packed, little-endian

  static Tensor zeros(DType dtype, std::vector<std::int64_t> shape);
  static Tensor of(DType dtype, std::vector<std::int64_t> shape, const std::vector<double> &values);

  [[nodiscard]] std::int64_t size() const;
  // Elements are counted in storage order. A u32 with all bits set reads -1.
  [[nodiscard]] double number(std::int64_t index) const;
  [[nodiscard]] std::int64_t integer(std::int64_t index) const;
  // Rounds to nearest, ties to even. E4M3, which has no infinity, saturates.
  void set(std::int64_t index, double value);

  bool operator==(const Tensor &) const = default;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

// The largest finite value of a floating-point type.
double largest_value(DType dtype);
// Clamped to that, if the type is one.
double saturated(double value, DType dtype);

} // namespace moegen
