// Arithmetic on allowances: what a kernel's result may be, given what its operands may be.
#pragma once

#include "Check/Allowance.h"

namespace moegen {

Allowance exactly(double value);
// These two allow for the rounding of one f32 operation.
Allowance operator+(const Allowance &a, const Allowance &b);
Allowance operator*(const Allowance &a, const Allowance &b);

// `a`, or further off by up to `relative` of itself and `absolute`.
Allowance widened(Allowance a, double relative, double absolute = 0);
// Once it is stored as `dtype`.
Allowance rounded_to(const Allowance &a, DType dtype);
// The absolute value.
Allowance magnitude(const Allowance &a);

} // namespace moegen
