// Differentiating a formula's ops.
#pragma once

#include "Compiler/IR/Dialect.h"

namespace moegen::moe {

// Adds the ops of dy/dx, where `y` is made of those that a score may hold. At a tie, min and max follow their second
// operand, and abs has the slope 0.
mlir::Value build_derivative(mlir::ImplicitLocOpBuilder &builder, mlir::Value y, mlir::Value x);

} // namespace moegen::moe
