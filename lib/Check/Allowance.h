// The results that a promise of accuracy allows, for a value that is rounded once.
#pragma once

#include "moegen/spec.h"

namespace moegen {

double rounded_to(double value, DType dtype);

struct Allowance {
  double value = 0; // float64's
  // Before rounding.
  double lowest = value;
  double highest = value;
  bool nan_too = false;
  double scale = 0; // that errors are relative to, or 0 where they are not

  // Adds `other`, and all that lies between.
  void include(double other);
  [[nodiscard]] bool admits(double result, DType dtype) const;
  // How much further off `result` is than rounding alone makes it, over `scale`.
  [[nodiscard]] double error_of(double result, DType dtype) const;
};

} // namespace moegen
