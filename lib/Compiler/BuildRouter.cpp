#include "Compiler/BuildRouter.h"

#include "Compiler/Dialect.h"
#include "Spec/Arguments.h"
#include "Spec/Meaning.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringMap.h"

namespace moegen::moe {
namespace {

using mlir::Type;
using mlir::Value;

class RouterBuilder {
public:
  RouterBuilder(const RouterSpec &spec, RouterOp router)
      : spec_(spec), builder_(router.getLoc(), mlir::OpBuilder::atBlockEnd(router.getBody())),
        per_expert_(builder_.getType<PerExpertType>(spec.experts)) {}

  void build() {
    for (const Argument &argument : arguments_of(spec_))
      arguments_[argument.name] = add<ArgumentOp>(type_of(argument), argument.name);
    if (spec_.pdl) {
      add<PdlTriggerOp>();
      add<PdlWaitOp>();
    }
    // Every load comes before any arithmetic, so that they are all in flight together.
    const Value padding = guard();
    const Value bias = selection_bias();
    const Value logits = add<LoadLogitsOp>(per_expert_, argument("logits"), argument("row_stride"));

    const Value scores = score(logits);
    const Value ids = top_k(keys(logits, scores, bias), scores, padding);
    const Value weights = weigh(scores, ids);
    store(weights, "weights", padding, 0);
    store(ids, "ids", padding, spec_.padding_id);
  }

private:
  template <class Op, class... Operands> Op add(Operands &&...operands) {
    return Op::create(builder_, std::forward<Operands>(operands)...);
  }

  [[nodiscard]] Value argument(llvm::StringRef name) const { return arguments_.lookup(name); }

  Type element_type(DType dtype) {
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

  Type type_of(const Argument &argument) {
    if (argument.role == Role::Indices)
      return builder_.getType<IndicesType>();
    const Type element = element_type(argument.dtype);
    return argument.role == Role::Scalar ? element : builder_.getType<BufferType>(element);
  }

  Value guard() {
    if (spec_.guard == Guard::Count)
      return add<PastCountOp>(argument("valid_rows"));
    return spec_.guard == Guard::Mask ? add<RowFlagOp>(argument("is_padding")) : Value();
  }

  Value table(llvm::StringRef name) { return add<LoadTableOp>(per_expert_, argument(name), spec_.constant_tables); }

  Value selection_bias() {
    if (spec_.vl_bias == VlBias::None)
      return spec_.bias == Bias::None ? Value() : table("bias");
    const Value image = add<TokenInRangeOp>(argument("token_ids"), argument("image_token_lo"), kImageTokens);
    const Value image_bias = table("bias_vl");
    return add<ChooseOp>(image, image_bias, table("bias"));
  }

  Value score(Value logits) {
    if (spec_.score == kSoftmax)
      return add<SoftmaxOp>(logits, logits);
    auto scores = add<ScoreOp>(logits);
    const mlir::OpBuilder::InsertionGuard outside(builder_);
    const Value x =
        builder_.createBlock(&scores.getFunction(), {}, builder_.getF32Type(), builder_.getLoc())->getArgument(0);
    add<YieldOp>(spec_.score == kSigmoid ? Value(add<SigmoidOp>(x)) : add<mlir::math::SqrtOp>(add<SoftplusOp>(x)));
    return scores;
  }

  Value keys(Value logits, Value scores, Value bias) {
    return ranks_on_logit(spec_) ? logits : add<SinkNanOp>(add<AddBiasOp>(scores, bias), logits);
  }

  Value top_k(Value keys, Value scores, Value padding) {
    Value kept;
    if (spec_.groups > 1)
      kept = add<KeepGroupsOp>(like<MaskType>(per_expert_), groups_sum_scores(spec_) ? scores : keys,
                               groups_kept(spec_), spec_.groups, group_top(spec_));
    const Type ids = builder_.getType<ColumnsType>(spec_.top_k, builder_.getI32Type());
    return add<TopKOp>(ids, weights_like(ids), keys, kept, padding, /*shared_keys=*/Value()).getIds();
  }

  Value weigh(Value scores, Value ids) {
    Value weights = add<GatherOp>(scores, ids);
    if (spec_.score != kSoftmax)
      weights = add<MakeFiniteOp>(weights);
    if (spec_.renormalize)
      weights = add<RenormalizeOp>(weights, llvm::APFloat(static_cast<float>(spec_.epsilon)));
    return add<ScaleOp>(weights, argument("scale"));
  }

  void store(Value columns, llvm::StringRef output, Value padding, int padding_value) {
    add<StoreOp>(padding ? add<PadOp>(columns, padding, padding_value) : columns, argument(output));
  }

  const RouterSpec &spec_;
  mlir::ImplicitLocOpBuilder builder_;
  Type per_expert_;
  llvm::StringMap<Value> arguments_;
};

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> build_router(mlir::MLIRContext &context, const RouterSpec &spec,
                                               std::string_view kernel_name) {
  const mlir::Location nowhere = mlir::UnknownLoc::get(&context);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(nowhere);
  auto builder = mlir::OpBuilder::atBlockEnd(module->getBody());
  auto router = RouterOp::create(builder, nowhere, kernel_name, spec.experts, /*schedule=*/nullptr);
  router.getStages().emplaceBlock();
  RouterBuilder(spec, router).build();
  return module;
}

} // namespace moegen::moe
