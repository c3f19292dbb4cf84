#include "Compiler/KernelBuilder.h"

namespace moegen::moe {
namespace {

mlir::ArrayAttr names_of(llvm::ArrayRef<TemplateArgument> constants, mlir::Builder &builder) {
  return builder.getStrArrayAttr(llvm::map_to_vector(constants, [](const TemplateArgument &one) { return one.name; }));
}

mlir::ArrayAttr values_of(llvm::ArrayRef<TemplateArgument> constants, mlir::Builder &builder) {
  return builder.getArrayAttr(llvm::map_to_vector(constants, [&](const TemplateArgument &one) -> mlir::Attribute {
    if (const auto *number = std::get_if<int>(&one.value))
      return builder.getI64IntegerAttr(*number);
    if (const auto *truth = std::get_if<bool>(&one.value))
      return builder.getBoolAttr(*truth);
    return builder.getStringAttr(std::get<std::string>(one.value));
  }));
}

} // namespace

KernelBuilder::KernelBuilder(const Spec &spec, mlir::Block &body)
    : body_(body), builder_(body.getParentOp()->getLoc(), mlir::OpBuilder::atBlockEnd(&body)), pdl_(spec->uses_pdl()) {
  for (const Argument &argument : spec->signature().listed())
    declare(argument,
            argument.role == Role::Factor ? builder_.getF32FloatAttr(static_cast<float>(argument.usual)) : nullptr);
  if (pdl_)
    add<PdlTriggerOp>();
}

mlir::Value KernelBuilder::workspace(DType dtype) {
  const mlir::OpBuilder::InsertionGuard among_stages(builder_);
  builder_.setInsertionPointAfterValue(last_argument_);
  return declare({"workspace", Role::Workspace, dtype}, nullptr);
}

void KernelBuilder::write_for_one_row(int experts) {
  auto kernel = llvm::cast<KernelOp>(body_.getParentOp());
  mlir::OpBuilder beside(kernel);
  RouterOp::create(beside, kernel.getLoc(), kernel.getKernelName(), experts, nullptr, nullptr)
      .getStages()
      .takeBody(kernel.getStages());
  kernel.erase();
}

void KernelBuilder::for_each_row(mlir::Value rows, int threads) {
  llvm::cast<RouterOp>(body_.getParentOp()).setThreads(threads);
  add<EachRowOp>(rows);
}

void KernelBuilder::make_roomy() { body_.getParentOp()->setAttr("roomy", builder_.getUnitAttr()); }

void KernelBuilder::finish() {
  for (ArgumentOp declared : llvm::to_vector(body_.getOps<ArgumentOp>()))
    if (!keeps_every_argument_ && declared.use_empty() && declared.getName() != "rows")
      declared.erase();
  arguments_.clear();
}

mlir::Value KernelBuilder::layout(const Template &type, llvm::StringRef alias,
                                  llvm::ArrayRef<TemplateArgument> constants) {
  layout_ = add<LayoutOp>(builder_.getType<OpaqueType>(alias), type.header, type.name, names_of(constants, builder_),
                          values_of(constants, builder_), type.comment);
  return layout_;
}

mlir::Value KernelBuilder::call(const Template &function, llvm::ArrayRef<Input> inputs, const CallOptions &options) {
  llvm::SmallVector<mlir::Value> values;
  llvm::SmallVector<std::int8_t> access;
  for (const Input &input : inputs) {
    if (input.value) {
      values.push_back(input.value);
      access.push_back(static_cast<std::int8_t>(input.access));
    }
  }
  const mlir::Type result = options.result.empty() ? mlir::Type() : builder_.getType<OpaqueType>(options.result);
  return add<CallOp>(result, function.header, function.name, options.formula ? options.formula : layout_,
                     names_of(options.constants, builder_), values_of(options.constants, builder_), values, access,
                     options.early, function.comment)
      .getOutput();
}

FormulaOp KernelBuilder::formula(llvm::ArrayRef<llvm::StringRef> inputs) {
  auto formula = add<FormulaOp>(builder_.getType<OpaqueType>("formula"), builder_.getStrArrayAttr(inputs));
  mlir::Block &body = formula.getFunction().emplaceBlock();
  while (body.getNumArguments() < inputs.size())
    body.addArgument(builder_.getF32Type(), formula.getLoc());
  return formula;
}

void KernelBuilder::for_each(mlir::Value range, llvm::StringRef element, llvm::function_ref<void(mlir::Value)> body) {
  auto loop = add<ForEachOp>(range);
  const mlir::OpBuilder::InsertionGuard after_loop(builder_);
  body(builder_.createBlock(&loop.getStages())->addArgument(builder_.getType<OpaqueType>(element), loop.getLoc()));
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
  case DType::U8:
  case DType::U16:
    return builder_.getIntegerType(8 * size_of(dtype), /*isSigned=*/false);
  case DType::I16:
    return builder_.getI16Type();
  case DType::Bool:
  case DType::E4M3: // both are bytes to the templates
    break;
  }
  return builder_.getI1Type();
}

mlir::Value KernelBuilder::declare(const Argument &argument, mlir::FloatAttr usual) {
  mlir::Type type = element_type(argument.dtype);
  if (argument.role == Role::Indices)
    type = builder_.getType<IndicesType>();
  else if (!argument.is_scalar())
    type = builder_.getType<BufferType>(type);
  last_argument_ = add<ArgumentOp>(type, argument.name, usual);
  return arguments_[argument.name] = last_argument_;
}

} // namespace moegen::moe
