// The ops that a score's function may hold.
#pragma once

#include "mlir/IR/Operation.h"

namespace moegen::moe {

// The device function that computes `op`, or an empty name.
llvm::StringRef device_function(mlir::Operation &op);

bool is_scalar_function(mlir::Operation &op);

} // namespace moegen::moe
