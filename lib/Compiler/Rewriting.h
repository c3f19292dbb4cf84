// What the passes that rewrite have in common.
#pragma once

#include "Compiler/Dialect.h"
#include "mlir/IR/PatternMatch.h"

namespace moegen::moe {

// Applies the patterns until none matches, and drops the stages that nothing uses.
mlir::LogicalResult rewrite(mlir::ModuleOp module, mlir::RewritePatternSet &&patterns);

// gather(f(x), ids) => f(gather(x, ids)), where the stage f treats each expert alone.
mlir::LogicalResult gather_earlier(GatherOp gather, mlir::PatternRewriter &rewriter);

} // namespace moegen::moe
