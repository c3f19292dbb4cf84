#include "Compiler/Dialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "Compiler/MoeDialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "Compiler/MoeTypes.cpp.inc"
#define GET_OP_CLASSES
#include "Compiler/MoeOps.cpp.inc"

namespace moegen::moe {

void MoeDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "Compiler/MoeTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "Compiler/MoeOps.cpp.inc"
      >();
}

mlir::Type weights_like(mlir::Type columns) {
  const auto type = llvm::dyn_cast<ColumnsType>(columns);
  mlir::MLIRContext *context = columns.getContext();
  return ColumnsType::get(context, type ? type.getCount() : 0, mlir::Float32Type::get(context));
}

mlir::DialectRegistry dialects() {
  mlir::DialectRegistry registry;
  registry.insert<MoeDialect, mlir::arith::ArithDialect, mlir::math::MathDialect, mlir::emitc::EmitCDialect>();
  return registry;
}

} // namespace moegen::moe
