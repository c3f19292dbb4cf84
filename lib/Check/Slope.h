// An expression's derivative in float64, with a bound on how far f32 arithmetic can be from it.
#pragma once

#include "Check/Estimate.h"

namespace moegen {

inline Estimate operator-(Estimate a) { return {-a.value, a.error}; }
inline Estimate operator+(Estimate a, Estimate b) { return estimate(Operation::Add, a, b); }
inline Estimate operator-(Estimate a, Estimate b) { return estimate(Operation::Subtract, a, b); }
inline Estimate operator*(Estimate a, Estimate b) { return estimate(Operation::Multiply, a, b); }
inline Estimate operator/(Estimate a, Estimate b) { return estimate(Operation::Divide, a, b); }

// The error is infinite where f32 could be on the other side of a kink.
Estimate slope_of(const Expression &expression, Estimate x);

} // namespace moegen
