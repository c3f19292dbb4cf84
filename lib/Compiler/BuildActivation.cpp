#include <numbers>

#include "Compiler/Build.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace moegen::moe {
namespace {

using mlir::Value;
namespace arith = mlir::arith;

class FormulaBuilder {
public:
  // `names` are those of the function's arguments after g and u.
  FormulaBuilder(ApplyOp apply, llvm::ArrayRef<llvm::StringRef> names) : builder_(apply.getLoc(), apply.getContext()) {
    mlir::Block *body = builder_.createBlock(&apply.getFunction());
    g_ = body->addArgument(builder_.getF32Type(), apply.getLoc());
    u_ = body->addArgument(builder_.getF32Type(), apply.getLoc());
    for (const llvm::StringRef name : names)
      constants_[name] = body->addArgument(builder_.getF32Type(), apply.getLoc());
  }

  void build(Formula formula) { of<YieldOp>(result_of(formula)); }

private:
  // Braces fix the order in which operands are built.
  struct Pair {
    Value first, second;
  };

  template <class Op, class... Operands> Op of(Operands... operands) { return Op::create(builder_, operands...); }

  Value number(double value) { return of<arith::ConstantOp>(builder_.getF32FloatAttr(static_cast<float>(value))); }
  Value product(Pair pair) { return of<arith::MulFOp>(pair.first, pair.second); }
  Value sum(Pair pair) { return of<arith::AddFOp>(pair.first, pair.second); }
  Value gated(Value x, Value argument) { return product({x, of<SigmoidOp>(argument)}); }
  Value at_most_limit(Value x) { return of<arith::MinimumFOp>(x, constants_["limit"]); }

  Value clamped(Value x) {
    const Value lowest = of<arith::NegFOp>(constants_["limit"]);
    return of<arith::MaximumFOp>(at_most_limit(x), lowest);
  }

  Value soft_capped(Value x, Value cap) {
    const Value reciprocal = of<arith::DivFOp>(number(1), cap); // once for all of a thread's elements
    return product({cap, of<mlir::math::TanhOp>(Value(product({x, reciprocal})))});
  }

  Value gelu() {
    const Value erf = of<mlir::math::ErfOp>(product({g_, number(std::numbers::sqrt2 / 2)}));
    return product({product({g_, number(0.5)}), sum({erf, number(1)})});
  }

  // (1 + tanh(y)) / 2 is sigmoid(2y), which does not cancel in the lower tail.
  Value gelu_by_tanh() {
    constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Value bend = product({product({g_, g_}), number(kSlope * 0.044715)});
    return gated(g_, product({g_, sum({bend, number(kSlope)})}));
  }

  Value result_of(Formula formula) {
    switch (formula) {
    case Formula::SiluAndMul:
      return product({gated(g_, g_), u_});
    case Formula::GeluAndMul:
      return product({gelu(), u_});
    case Formula::GeluTanhAndMul:
      return product({gelu_by_tanh(), u_});
    case Formula::Relu2: {
      const Value positive = of<arith::MaximumFOp>(g_, number(0));
      return product({positive, positive});
    }
    case Formula::Swiglustep:
      return product({at_most_limit(gated(g_, g_)), clamped(u_)});
    case Formula::Situ:
      return product({gated(soft_capped(g_, constants_["gate_cap"]), g_), soft_capped(u_, constants_["up_cap"])});
    case Formula::Swigluoai:
    case Formula::SwigluoaiUninterleave:
    case Formula::ClampedSilu:
      break;
    }
    const Value g = at_most_limit(g_);
    return product({gated(g, product({g, constants_["alpha"]})), sum({clamped(u_), constants_["beta"]})});
  }

  mlir::ImplicitLocOpBuilder builder_;
  Value g_, u_;
  llvm::StringMap<Value> constants_;
};

} // namespace

void build_activation(KernelBuilder &kernel, const ActivationSpec &spec, const ActivationSchedule &schedule) {
  mlir::ImplicitLocOpBuilder &builder = kernel.builder();
  kernel.add<ActivationLayoutOp>(llvm::ArrayRef{spec.width, schedule.vector, schedule.unroll, schedule.threads});
  kernel.wait();
  auto loop = kernel.add<EachTurnOp>(kernel.argument("rows"), kernel.argument("valid_rows"));
  const Value turn = builder.createBlock(&loop.getStages())->addArgument(builder.getType<TurnType>(), loop.getLoc());

  auto operands =
      kernel.call<LoadOperandsOp, OperandsType>({turn, kernel.argument("input"), kernel.argument("input_stride")});
  operands.setSizes(llvm::ArrayRef{static_cast<int>(input_form(spec.formula))});
  llvm::SmallVector<llvm::StringRef> names;
  for (const Constant &constant : kConstants)
    if (takes(spec.formula, constant))
      names.push_back(constant.name);
  auto results = kernel.add<ApplyOp>(
      operands, llvm::map_to_vector(names, [&](llvm::StringRef name) { return kernel.argument(name); }));
  FormulaBuilder(results, names).build(spec.formula);
  kernel.call<StoreResultsOp>({turn, results, kernel.argument("output"), kernel.argument("output_stride")});
}

} // namespace moegen::moe
