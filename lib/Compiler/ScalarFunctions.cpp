#include "Compiler/ScalarFunctions.h"

#include "llvm/ADT/StringSwitch.h"

namespace moegen::moe {

llvm::StringRef device_function(mlir::Operation &op) {
  return llvm::StringSwitch<llvm::StringRef>(op.getName().getStringRef())
      .Case("moe.sigmoid", "moe::sigmoid")
      .Case("moe.softplus", "moe::softplus")
      .Case("math.sqrt", "moe::fast_sqrt")
      .Default("");
}

bool is_scalar_function(mlir::Operation &op) {
  return !device_function(op).empty() && op.getResult(0).getType().isF32();
}

} // namespace moegen::moe
