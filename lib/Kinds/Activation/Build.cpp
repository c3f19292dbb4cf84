#include <numbers>

#include "Compiler/KernelBuilder.h"
#include "Kernel/Launch.h"
#include "Kinds/Activation/Schedule.h"
#include "Kinds/Activation/Spec.h"
#include "Kinds/Rows/Build.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace moegen {
namespace {

using namespace moe;
using mlir::Value;
namespace arith = mlir::arith;

// Every formula is a factor of g times one of u.
enum class Factors : std::uint8_t { Both, OfG, OfU };

bool takes_u_as_it_is(Formula formula) {
  return formula == Formula::SiluAndMul || formula == Formula::GeluAndMul || formula == Formula::GeluTanhAndMul;
}

class FormulaBuilder {
public:
  explicit FormulaBuilder(FormulaOp formula)
      : builder_(mlir::ImplicitLocOpBuilder::atBlockEnd(formula.getLoc(), formula.getBody())),
        g_(formula.getBody()->getArgument(0)), u_(formula.getBody()->getArgument(1)) {
    for (const auto [name, input] :
         llvm::zip(formula.getInputs().getAsValueRange<mlir::StringAttr>(), formula.getBody()->getArguments()))
      constants_[name] = input;
  }

  void build(Formula formula, Factors factors) {
    const Value first = factors == Factors::OfU ? factor_of_u(formula) : factor_of_g(formula);
    if (factors != Factors::Both)
      of<YieldOp>(first);
    else
      of<YieldOp>(product({first, formula == Formula::Relu2 ? first : factor_of_u(formula)}));
  }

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

  Value factor_of_g(Formula formula) {
    switch (formula) {
    case Formula::SiluAndMul:
      return gated(g_, g_);
    case Formula::GeluAndMul:
      return gelu();
    case Formula::GeluTanhAndMul:
      return gelu_by_tanh();
    case Formula::Relu2:
      return of<arith::MaximumFOp>(g_, number(0));
    case Formula::Swiglustep:
      return at_most_limit(gated(g_, g_));
    case Formula::Situ:
      return gated(soft_capped(g_, constants_["gate_cap"]), g_);
    case Formula::Swigluoai:
    case Formula::SwigluoaiUninterleave:
    case Formula::ClampedSilu:
      break;
    }
    const Value g = at_most_limit(g_);
    return gated(g, product({g, constants_["alpha"]}));
  }

  Value factor_of_u(Formula formula) {
    switch (formula) {
    case Formula::SiluAndMul:
    case Formula::GeluAndMul:
    case Formula::GeluTanhAndMul:
      return u_;
    case Formula::Relu2: // which has no u
      return factor_of_g(formula);
    case Formula::Swiglustep:
      return clamped(u_);
    case Formula::Situ:
      return soft_capped(u_, constants_["up_cap"]);
    case Formula::Swigluoai:
    case Formula::SwigluoaiUninterleave:
    case Formula::ClampedSilu:
      break;
    }
    return sum({clamped(u_), constants_["beta"]});
  }

  mlir::ImplicitLocOpBuilder builder_;
  Value g_, u_;
  llvm::StringMap<Value> constants_;
};

TemplateArgument form_of(const ActivationSpec &spec) {
  const InputForm form = input_form(spec.formula);
  if (form == InputForm::Halves)
    return {"Form", std::string("moe::InputForm::Halves")};
  return {"Form", std::string(form == InputForm::Pairs ? "moe::InputForm::Pairs" : "moe::InputForm::Ungated")};
}

// The results of one turn: in f32, unless the factors are rounded.
Value activate(KernelBuilder &kernel, const ActivationSpec &spec, Value operands) {
  const Formula formula = spec.formula;
  llvm::SmallVector<llvm::StringRef> names = {"g", "u"};
  llvm::SmallVector<Input> inputs = {operands};
  for (const Constant &constant : every_constant()) {
    if (takes(formula, constant)) {
      names.push_back(constant.name);
      inputs.push_back(kernel.argument(constant.name));
    }
  }
  const auto apply = [&](Factors factors, llvm::StringRef result) {
    FormulaOp function = kernel.formula(names);
    FormulaBuilder(function).build(formula, factors);
    return kernel.call({"stream/activation.cuh", "apply"}, inputs, {.result = result, .formula = function});
  };
  if (!spec.round_factors)
    return apply(Factors::Both, "results");
  const Value left = round_row(kernel, apply(Factors::OfG, "of_g"), "left");
  const Value right = takes_u_as_it_is(formula)
                          ? kernel.call({"stream/rounded_factors.cuh", "plain_u"}, {operands}, {.result = "right"})
                          : round_row(kernel, apply(Factors::OfU, "of_u"), "right");
  return kernel.call({"stream/rounded_factors.cuh", "multiply_factors", "Multiply the rounded factors."}, {left, right},
                     {.result = "results"});
}

Value live_rows(KernelBuilder &kernel, const ActivationSpec &spec, Value all) {
  constexpr std::array kFunctions = {"valid_row_turns", "indexed_row_turns", "masked_row_turns"};
  CallOptions options = {.result = "turns"};
  if (spec.padding == Padding::Masked)
    options.constants = {{"Experts", spec.experts}};
  return kernel.call({"stream/live_rows.cuh", kFunctions.at(static_cast<std::size_t>(spec.padding)),
                      "Take turns at the rows that are not padding."},
                     {all, reads(kernel.argument("valid_rows")), reads(kernel.argument("m_indices")),
                      reads(kernel.argument("counts"))},
                     options);
}

} // namespace

void ActivationDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  const ActivationSpec &spec = this->spec();
  if (goes_by_rows()) {
    build_over_rows(kernel, work(), launch, [&](Value own) {
      const Value all =
          kernel.call({"stream/live_rows.cuh", "all_row_turns"},
                      {own, kernel.argument("rows"), kernel.argument("input"), kernel.argument("input_stride")},
                      {.result = "all_turns", .constants = {form_of(spec), {"Experts", spec.experts}}, .early = true});
      kernel.wait();
      const Quantizer quantizer(kernel, matrix(), kernel.argument("rows"));
      kernel.for_each(live_rows(kernel, spec, all), "turn", [&](Value place) {
        const Value operands = kernel.call({"stream/live_rows.cuh", "load_row_operands", "Load g and u."},
                                           {reads(place)}, {.result = "operands", .constants = {form_of(spec)}});
        const Value results = activate(kernel, spec, operands);
        quantizer.store(place, spec.round_factors ? results : round_row(kernel, results, "rounded"));
      });
    });
    return;
  }
  const ActivationSchedule schedule = launch.schedule.get<ActivationSchedule>().value();
  kernel.layout(
      {"stream/turns.cuh", "ActivationLayout", "A thread's share of a turn."}, "Activating",
      {{"Width", spec.width}, {"Length", schedule.vector}, {"Unroll", schedule.unroll}, {"Threads", schedule.threads}});
  kernel.wait();
  const Value turns = kernel.call({"stream/turns.cuh", "valid_turns", "Take turns at the valid rows."},
                                  {kernel.argument("rows"), reads(kernel.argument("valid_rows"))}, {.result = "turns"});
  kernel.for_each(turns, "turn", [&](Value turn) {
    const Value operands = kernel.call({"stream/activation.cuh", "load_operands", "Load g and u."},
                                       {turn, reads(kernel.argument("input")), kernel.argument("input_stride")},
                                       {.result = "operands", .constants = {form_of(spec)}});
    kernel.call(
        {"stream/activation.cuh", "store_results", "Round once, and store."},
        {turn, activate(kernel, spec, operands), writes(kernel.argument("output")), kernel.argument("output_stride")});
  });
}

} // namespace moegen
