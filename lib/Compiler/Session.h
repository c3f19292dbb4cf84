// An MLIR context, for building or parsing one module.
#pragma once

#include <optional>
#include <string>

#include "Compiler/RowSpread.h"
#include "Kernel/Launch.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace moegen::moe {

struct BuiltKernel {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::optional<RowSpread> spread; // for the schedule pass
};

// MLIR was built without exceptions, so its failures are collected, and thrown once its frames are gone.
class Session {
public:
  Session();

  mlir::MLIRContext &context() { return context_; }
  void require(mlir::LogicalResult result) const;

  // The launch's steps, one op each and none left out. Rewrites make it fast.
  BuiltKernel build(const Launch &launch, const std::string &kernel_name);
  mlir::OwningOpRef<mlir::ModuleOp> parse(const std::string &text, const std::string &file_name);

private:
  std::string messages_;
  mlir::MLIRContext context_;
};

// "file:line:column: ", or nothing.
std::string place_of(mlir::Location location);

} // namespace moegen::moe
