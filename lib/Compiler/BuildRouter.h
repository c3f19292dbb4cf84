#pragma once

#include <string_view>

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "moegen/spec.h"

namespace moegen::moe {

// The steps of a valid spec, one op each and none left out. Rewrites make it fast.
mlir::OwningOpRef<mlir::ModuleOp> build_router(mlir::MLIRContext &context, const RouterSpec &spec,
                                               std::string_view kernel_name);

} // namespace moegen::moe
