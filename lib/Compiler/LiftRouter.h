#pragma once

#include <string>

#include "mlir/IR/BuiltinOps.h"
#include "moegen/spec.h"

namespace moegen::moe {

// "file:line:column: ", or nothing.
std::string place_of(mlir::Location location);

// The spec whose router is, op for op, the one in this valid module. Throws, with the place, if there is none.
RouterSpec lift_router(mlir::ModuleOp module);

} // namespace moegen::moe
