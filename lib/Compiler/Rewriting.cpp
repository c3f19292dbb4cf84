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
  if (!llvm::isa<TransformOp, AddBiasOp, ScoreOp, SoftmaxOp>(stage))
    return mlir::failure();
  // A softmax's second operand is the whole row that it is taken over.
  llvm::SmallVector<mlir::Value> inputs(stage->getOperands());
  for (std::size_t i = 0; i < (llvm::isa<SoftmaxOp>(stage) ? 1 : inputs.size()); ++i)
    inputs[i] = GatherOp::create(rewriter, gather.getLoc(), inputs[i], gather.getIds());
  mlir::Operation *on_winners = rewriter.clone(*stage);
  on_winners->setOperands(inputs);
  on_winners->getResult(0).setType(gather.getType());
  rewriter.replaceOp(gather, on_winners);
  return mlir::success();
}

} // namespace moegen::moe
