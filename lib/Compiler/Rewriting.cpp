#include "Compiler/Rewriting.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace moegen::moe {

mlir::LogicalResult rewrite(mlir::ModuleOp module, mlir::RewritePatternSet &&patterns) {
  // Folding would evaluate a score's function by the host's arithmetic and not the device's.
  const auto config =
      mlir::GreedyRewriteConfig().enableFolding(false).enableConstantCSE(false).setUseTopDownTraversal();
  return mlir::applyPatternsGreedily(module, std::move(patterns), config);
}

mlir::LogicalResult gather_earlier(GatherOp gather, mlir::PatternRewriter &rewriter) {
  mlir::Operation *stage = gather.getValues().getDefiningOp();
  if (!llvm::isa<ScoreOp, SoftmaxOp>(stage))
    return mlir::failure();
  const mlir::Value inputs = GatherOp::create(rewriter, gather.getLoc(), stage->getOperand(0), gather.getIds());
  mlir::Operation *on_winners = rewriter.clone(*stage);
  on_winners->setOperand(0, inputs);
  on_winners->getResult(0).setType(inputs.getType());
  rewriter.replaceOp(gather, on_winners);
  return mlir::success();
}

} // namespace moegen::moe
