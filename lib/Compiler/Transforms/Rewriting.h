// What the passes that rewrite have in common.
#pragma once

#include "Compiler/IR/Dialect.h"
#include "mlir/IR/PatternMatch.h"

namespace moegen::moe {

// Applies the patterns until none matches, and drops the stages that nothing uses.
mlir::LogicalResult rewrite(mlir::ModuleOp module, mlir::RewritePatternSet &&patterns);

// A copy of `stage` that works on the winners, with each row of its inputs replaced by `at_winners` of it.
mlir::Value on_winners(PerElement stage, llvm::function_ref<mlir::Value(mlir::Value)> at_winners,
                       mlir::PatternRewriter &rewriter);

// gather(f(x), ids) => f(gather(x, ids)), where the stage f treats each expert alone.
mlir::LogicalResult gather_earlier(GatherOp gather, mlir::PatternRewriter &rewriter);

} // namespace moegen::moe
