// A score's function or a formula, as an expression, as ops and as device functions.
#pragma once

#include <optional>

#include "Compiler/IR/Dialect.h"
#include "Kernel/Expression.h"

namespace moegen::moe {

// What `op` computes, without its operands. Nothing if a score's function may not hold it.
std::optional<Term> term_of(mlir::Operation &op);

struct DeviceFunction {
  const char *header;
  const char *name;
  const char *result; // what to call its value
};

// The one that `op` lowers to, or null. A formula also has a min and a max that keep NaN.
const DeviceFunction *device_function(mlir::Operation &op);

// A valid function as one expression in its `inputs`, for a comment.
std::string function_text(mlir::Block &body, llvm::ArrayRef<llvm::StringRef> inputs);

mlir::Value build_expression(mlir::ImplicitLocOpBuilder &builder, const Expression &expression, mlir::Value x);
void build_function(ScoreOp score, const Expression &expression);
// `score` must be valid.
Expression function_of(ScoreOp score);

} // namespace moegen::moe
