#include <numbers>

#include "Compiler/KernelBuilder.h"
#include "Kernel/Launch.h"
#include "Kinds/Activation/Schedule.h"
#include "Kinds/Activation/Spec.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace moegen {
namespace {

using namespace moe;
using mlir::Value;
namespace arith = mlir::arith;

class FormulaBuilder {
public:
  explicit FormulaBuilder(FormulaOp formula)
      : builder_(mlir::ImplicitLocOpBuilder::atBlockEnd(formula.getLoc(), formula.getBody())),
        g_(formula.getBody()->getArgument(0)), u_(formula.getBody()->getArgument(1)) {
    for (const auto [name, input] :
         llvm::zip(formula.getInputs().getAsValueRange<mlir::StringAttr>(), formula.getBody()->getArguments()))
      constants_[name] = input;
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

std::string form_name(InputForm form) {
  if (form == InputForm::Halves)
    return "moe::InputForm::Halves";
  return form == InputForm::Pairs ? "moe::InputForm::Pairs" : "moe::InputForm::Ungated";
}

void build_turn(KernelBuilder &kernel, Formula formula, Value turn) {
  const Value operands = kernel.call({"stream/activation.cuh", "load_operands", "Load g and u."},
                                     {turn, reads(kernel.argument("input")), kernel.argument("input_stride")},
                                     {.result = "operands", .constants = {{"Form", form_name(input_form(formula))}}});
  llvm::SmallVector<llvm::StringRef> names = {"g", "u"};
  llvm::SmallVector<Input> inputs = {operands};
  for (const Constant &constant : every_constant()) {
    if (takes(formula, constant)) {
      names.push_back(constant.name);
      inputs.push_back(kernel.argument(constant.name));
    }
  }
  FormulaOp function = kernel.formula(names);
  FormulaBuilder(function).build(formula);
  const Value results =
      kernel.call({"stream/activation.cuh", "apply"}, inputs, {.result = "results", .formula = function});
  kernel.call({"stream/activation.cuh", "store_results", "Round once, and store."},
              {turn, results, writes(kernel.argument("output")), kernel.argument("output_stride")});
}

} // namespace

void ActivationDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  const ActivationSpec &spec = this->spec();
  const ActivationSchedule schedule = launch.schedule.get<ActivationSchedule>().value();
  kernel.layout(
      {"stream/turns.cuh", "ActivationLayout", "A thread's share of a turn."}, "Activating",
      {{"Width", spec.width}, {"Length", schedule.vector}, {"Unroll", schedule.unroll}, {"Threads", schedule.threads}});
  kernel.wait();
  const Value turns = kernel.call({"stream/turns.cuh", "valid_turns", "Take turns at the valid rows."},
                                  {kernel.argument("rows"), reads(kernel.argument("valid_rows"))}, {.result = "turns"});
  kernel.for_each(turns, "turn", [&](Value turn) { build_turn(kernel, spec.formula, turn); });
}

} // namespace moegen
