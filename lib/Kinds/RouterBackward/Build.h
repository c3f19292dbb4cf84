// What the kernels of training share.
#pragma once

#include "Compiler/KernelBuilder.h"
#include "Kernel/Expression.h"

namespace moegen::moe {

// In experts, for a warp that takes a row: as wide as leaves every lane some.
int load_width(int experts, DType dtype);

FormulaOp formula_of(KernelBuilder &kernel, const Expression &function, bool differentiated = false);

// A function at some points.
struct Curve {
  mlir::Value values, slopes;
};

Curve trace(KernelBuilder &kernel, const Expression &function, mlir::Value points, const std::string &name);

} // namespace moegen::moe
