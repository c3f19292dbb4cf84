#include "Check/Allowance.h"

#include <algorithm>
#include <cmath>

#include "Tensor/Tensor.h"

namespace moegen {

double rounded_to(double value, DType dtype) {
  Tensor scalar = Tensor::zeros(dtype, {});
  scalar.set(0, value);
  return scalar.number(0);
}

void Allowance::include(double other) {
  nan_too = nan_too || std::isnan(other);
  lowest = std::fmin(lowest, other);
  highest = std::fmax(highest, other);
}

bool Allowance::admits(double result, DType dtype) const {
  if (std::isnan(value))
    return std::isnan(result);
  // Rounding keeps order, so this is exact, for subnormal results and overflow too.
  return std::isnan(result) ? nan_too : rounded_to(lowest, dtype) <= result && result <= rounded_to(highest, dtype);
}

double Allowance::error_of(double result, DType dtype) const {
  const double error = (std::abs(result - value) - std::abs(rounded_to(value, dtype) - value)) / scale;
  return std::isfinite(error) ? std::max(error, 0.0) : 0;
}

} // namespace moegen
