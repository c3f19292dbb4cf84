#pragma once

#include "Compiler/Dialect.h"
#include "Spec/Arguments.h"
#include "llvm/ADT/StringMap.h"

namespace moegen::moe {

// What building any kernel's stages takes.
class KernelBuilder {
public:
  // Starts `body` with the spec's arguments and the PDL trigger.
  KernelBuilder(const AnySpec &spec, mlir::Block &body);

  [[nodiscard]] mlir::ImplicitLocOpBuilder &builder() { return builder_; }

  template <class Op, class... Operands> Op add(Operands &&...operands) {
    return Op::create(builder_, std::forward<Operands>(operands)...);
  }

  // For the ops that are plain calls. Null operands are left out.
  template <class Op> Op call(llvm::ArrayRef<mlir::Value> operands, mlir::TypeRange results = {}) {
    return Op::create(builder_, results,
                      llvm::filter_to_vector(operands, [](mlir::Value value) { return value != nullptr; }));
  }
  template <class Op, class Result> Op call(llvm::ArrayRef<mlir::Value> operands) {
    return call<Op>(operands, builder_.getType<Result>());
  }

  // Null if the spec has none of that name.
  [[nodiscard]] mlir::Value argument(llvm::StringRef name) const { return arguments_.lookup(name); }
  // Adds it to the arguments.
  mlir::Value workspace(DType dtype);
  // For a kernel that does only a part of its spec's work.
  void drop_unused_arguments();

  // The PDL wait, if the spec has PDL.
  void wait();
  void move_trigger_here();

  mlir::Type element_type(DType dtype);

private:
  mlir::Value declare(const Argument &argument, mlir::FloatAttr usual);

  mlir::Block &body_;
  mlir::ImplicitLocOpBuilder builder_;
  bool pdl_;
  llvm::StringMap<mlir::Value> arguments_;
  mlir::Value last_argument_;
};

} // namespace moegen::moe
