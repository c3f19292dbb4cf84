#include "Compiler/KernelBuilder.h"

#include "Spec/Binding.h"

namespace moegen::moe {

KernelBuilder::KernelBuilder(const AnySpec &spec, mlir::Block &body)
    : body_(body), builder_(body.getParentOp()->getLoc(), mlir::OpBuilder::atBlockEnd(&body)), pdl_(wants_pdl(spec)) {
  const BoundArgs usual = usual_arguments(spec);
  for (const Argument &argument : arguments_of(spec)) {
    const bool is_factor = argument.role == Role::Scalar && argument.dtype == DType::F32;
    declare(argument, is_factor ? builder_.getF32FloatAttr(usual.at<float>(argument.offset)) : nullptr);
  }
  if (pdl_)
    add<PdlTriggerOp>();
}

mlir::Value KernelBuilder::workspace(DType dtype) {
  const mlir::OpBuilder::InsertionGuard among_stages(builder_);
  builder_.setInsertionPointAfterValue(last_argument_);
  return declare(workspace_argument(dtype), nullptr);
}

void KernelBuilder::drop_unused_arguments() {
  for (ArgumentOp declared : llvm::to_vector(body_.getOps<ArgumentOp>()))
    if (declared.use_empty() && declared.getName() != "rows")
      declared.erase();
  arguments_.clear();
}

void KernelBuilder::wait() {
  if (pdl_)
    add<PdlWaitOp>();
}

void KernelBuilder::move_trigger_here() {
  for (const PdlTriggerOp trigger : llvm::to_vector(body_.getOps<PdlTriggerOp>()))
    trigger->moveBefore(&body_, body_.end());
}

mlir::Type KernelBuilder::element_type(DType dtype) {
  switch (dtype) {
  case DType::F32:
    return builder_.getF32Type();
  case DType::BF16:
    return builder_.getBF16Type();
  case DType::F16:
    return builder_.getF16Type();
  case DType::I32:
    return builder_.getI32Type();
  case DType::U32:
    return builder_.getIntegerType(32, /*isSigned=*/false);
  case DType::I64:
    return builder_.getI64Type();
  case DType::Bool:
    break;
  }
  return builder_.getI1Type();
}

mlir::Value KernelBuilder::declare(const Argument &argument, mlir::FloatAttr usual) {
  mlir::Type type = element_type(argument.dtype);
  if (argument.role == Role::Indices)
    type = builder_.getType<IndicesType>();
  else if (argument.role != Role::Scalar)
    type = builder_.getType<BufferType>(type);
  last_argument_ = add<ArgumentOp>(type, argument.name, usual);
  return arguments_[argument.name] = last_argument_;
}

} // namespace moegen::moe
