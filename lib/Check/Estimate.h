// Expressions in float64, with a bound on how far f32 arithmetic can be from them.
#pragma once

#include "Kernel/Expression.h"

namespace moegen {

struct Estimate {
  double value = 0;
  double error = 0; // infinite where f32 could give anything
};

Estimate estimate(Operation operation, Estimate a, Estimate b = {});
Estimate evaluate(const Expression &expression, Estimate x);

} // namespace moegen
