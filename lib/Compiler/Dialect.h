#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Compiler/MoeDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Compiler/MoeTypes.h.inc"

namespace moegen::moe {

// Where an op's template is, the layout that it takes, and what to say of it in the CUDA.
struct Template {
  const char *header;
  const char *layout;
  const char *comment;
};

// Columns of f32, as many as `columns` has.
mlir::Type weights_like(mlir::Type columns);

// `Target` for as many experts as `per_expert` has.
template <class Target> mlir::Type like(mlir::Type per_expert) {
  const auto type = llvm::dyn_cast<PerExpertType>(per_expert);
  return Target::get(per_expert.getContext(), type ? type.getExperts() : 0);
}

// The moe dialect, and those that a score's function and the lowering use.
mlir::DialectRegistry dialects();

} // namespace moegen::moe

#define GET_OP_CLASSES
#include "Compiler/MoeOps.h.inc"
