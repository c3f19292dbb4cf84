// mlir-opt with the moe dialect and its passes.
#include "Compiler/IR/Dialect.h"
#include "Compiler/Transforms/Passes.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  namespace moe = moegen::moe;
  mlir::registerPass(moe::create_simplify_pass);
  mlir::registerPass([] { return moe::create_schedule_pass(std::nullopt); });
  mlir::registerPass(moe::create_lowering_pass);
  mlir::DialectRegistry registry = moe::dialects();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "The moe dialect's optimizer driver\n", registry));
}
