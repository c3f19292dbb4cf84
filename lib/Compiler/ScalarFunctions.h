// A score's function, as an expression, as ops and as device functions.
#pragma once

#include <optional>

#include "Compiler/Dialect.h"
#include "Spec/Expression.h"

namespace moegen::moe {

// What `op` computes, without its operands. Nothing if a score's function may not hold it.
std::optional<Term> term_of(mlir::Operation &op);

// The one that `op` lowers to. An activation also has a min and a max that keep NaN.
std::optional<std::string> device_function(mlir::Operation &op);

void build_function(ScoreOp score, const Expression &expression);
// `score` must be valid.
Expression function_of(ScoreOp score);

} // namespace moegen::moe
