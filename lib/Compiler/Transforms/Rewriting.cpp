#include "Compiler/Transforms/Rewriting.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace moegen::moe {

mlir::LogicalResult rewrite(mlir::ModuleOp module, mlir::RewritePatternSet &&patterns) {
  // Folding would evaluate a score's function by the host's arithmetic and not the device's.
  const auto config =
      mlir::GreedyRewriteConfig().enableFolding(false).enableConstantCSE(false).setUseTopDownTraversal();
  return mlir::applyPatternsGreedily(module, std::move(patterns), config);
}

mlir::Value on_winners(PerElement stage, llvm::function_ref<mlir::Value(mlir::Value)> at_winners,
                       mlir::PatternRewriter &rewriter) {
  llvm::SmallVector<mlir::Value> inputs(stage->getOperands());
  for (unsigned i = 0; i < stage.getNumElementOperands(); ++i)
    inputs[i] = at_winners(inputs[i]);
  mlir::Operation *again = rewriter.clone(*stage);
  again->setOperands(inputs);
  again->getResult(0).setType(inputs.front().getType());
  return again->getResult(0);
}

mlir::LogicalResult gather_earlier(GatherOp gather, mlir::PatternRewriter &rewriter) {
  const auto stage = gather.getValues().getDefiningOp<PerElement>();
  if (stage == nullptr)
    return mlir::failure();
  const auto gathered = [&](mlir::Value row) -> mlir::Value {
    return GatherOp::create(rewriter, gather.getLoc(), row, gather.getIds());
  };
  rewriter.replaceOp(gather, on_winners(stage, gathered, rewriter));
  return mlir::success();
}

} // namespace moegen::moe
