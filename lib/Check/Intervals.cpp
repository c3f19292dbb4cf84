#include "Check/Intervals.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace moegen {
namespace {

// For an operation that is monotonic in each operand.
template <class Operation> Allowance at_corners(const Allowance &a, const Allowance &b, Operation operation) {
  Allowance result = exactly(operation(a.value, b.value));
  result.nan_too = a.nan_too || b.nan_too;
  for (const double x : {a.lowest, a.highest})
    for (const double y : {b.lowest, b.highest})
      result.include(static_cast<float>(operation(x, y)));
  return result;
}

} // namespace

Allowance exactly(double value) { return {.value = value, .scale = std::abs(value)}; }

Allowance operator+(const Allowance &a, const Allowance &b) {
  Allowance sum = at_corners(a, b, std::plus());
  sum.scale = a.scale + b.scale;
  return sum;
}

Allowance operator*(const Allowance &a, const Allowance &b) {
  Allowance product = at_corners(a, b, std::multiplies());
  product.scale = a.scale * b.scale;
  return product;
}

Allowance widened(Allowance a, double relative, double absolute) {
  if (std::isfinite(a.lowest))
    a.lowest -= std::abs(a.lowest) * relative + absolute;
  if (std::isfinite(a.highest))
    a.highest += std::abs(a.highest) * relative + absolute;
  return a;
}

Allowance rounded_to(const Allowance &a, DType dtype) {
  return {rounded_to(a.value, dtype), rounded_to(a.lowest, dtype), rounded_to(a.highest, dtype), a.nan_too, a.scale};
}

Allowance magnitude(const Allowance &a) {
  Allowance size = exactly(std::abs(a.value));
  size.nan_too = a.nan_too;
  size.include(std::abs(a.lowest));
  size.include(std::abs(a.highest));
  if (a.lowest < 0 && a.highest > 0)
    size.include(0);
  return size;
}

} // namespace moegen
