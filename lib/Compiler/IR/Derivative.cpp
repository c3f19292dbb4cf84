#include "Compiler/IR/Derivative.h"

#include <numbers>

#include "Compiler/IR/ScalarFunctions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace moegen::moe {
namespace {

using mlir::Value;
namespace arith = mlir::arith;
namespace math = mlir::math;

class Differentiator {
public:
  Differentiator(mlir::ImplicitLocOpBuilder &builder, Value x) : builder_(builder), x_(x), one_(number(1)) {}

  // Null if `y` does not depend on x.
  Value derivative(Value y) {
    if (y == x_)
      return one_;
    mlir::Operation *step = y.getDefiningOp();
    Value sum;
    for (unsigned i = 0; step != nullptr && i < step->getNumOperands(); ++i) {
      if (const Value inner = derivative(step->getOperand(i))) {
        const Value term = chain(partial(*step, i == 0), inner);
        sum = sum ? of<arith::AddFOp>(sum, term) : term;
      }
    }
    return sum;
  }

  Value number(double value) { return of<arith::ConstantOp>(builder_.getF32FloatAttr(static_cast<float>(value))); }

private:
  template <class Op, class... Operands> Value of(Operands... operands) { return Op::create(builder_, operands...); }

  // Braces fix the order in which operands are built.
  struct Pair {
    Value first, second;
  };
  template <class Op> Value both(Pair pair) { return of<Op>(pair.first, pair.second); }

  Value chain(Value outer, Value inner) {
    if (outer == one_ || inner == one_)
      return outer == one_ ? inner : outer;
    return of<ChainOp>(outer, inner);
  }

  Value minus(Value x) { return of<arith::NegFOp>(x); }

  // The slope of `step` in its first operand, or in its second.
  Value partial(mlir::Operation &step, bool in_first) {
    const Value y = step.getResult(0);
    const Value a = step.getOperand(0);
    const Value b = step.getOperands().back();
    switch (term_of(step).value().operation) {
    case Operation::X:
    case Operation::Number:
    case Operation::Add:
      break;
    case Operation::Negate:
      return number(-1);
    case Operation::Subtract:
      return in_first ? one_ : number(-1);
    case Operation::Multiply:
      return in_first ? b : a;
    case Operation::Divide:
      return of<arith::DivFOp>(in_first ? one_ : minus(y), b);
    case Operation::Exp:
      return y;
    case Operation::Log:
      return of<arith::DivFOp>(one_, a);
    case Operation::Log1p:
      return of<arith::DivFOp>(one_, of<arith::AddFOp>(one_, a));
    case Operation::Sqrt:
      return of<arith::DivFOp>(number(0.5), y);
    case Operation::Tanh:
      return of<arith::SubFOp>(one_, of<arith::MulFOp>(y, y));
    case Operation::Erf:
      return both<arith::MulFOp>(
          {number(2 * std::numbers::inv_sqrtpi), of<math::ExpOp>(minus(of<arith::MulFOp>(a, a)))});
    case Operation::Abs:
      return both<arith::SubFOp>({of<DiffersOp>(y, minus(a)), of<DiffersOp>(y, a)});
    case Operation::Min:
    case Operation::Max:
      return in_first ? of<DiffersOp>(y, b) : of<arith::SubFOp>(one_, of<DiffersOp>(y, b));
    case Operation::Pow:
      return in_first ? chain(b, of<math::PowFOp>(a, of<arith::SubFOp>(b, one_))) : chain(y, of<math::LogOp>(a));
    case Operation::Sigmoid: // 1 - y would cancel
      return of<arith::MulFOp>(y, of<SigmoidOp>(minus(a)));
    case Operation::Softplus:
      return of<SigmoidOp>(a);
    }
    return one_;
  }

  mlir::ImplicitLocOpBuilder &builder_;
  Value x_;
  Value one_;
};

} // namespace

Value build_derivative(mlir::ImplicitLocOpBuilder &builder, Value y, Value x) {
  Differentiator differentiator(builder, x);
  const Value slope = differentiator.derivative(y);
  return slope ? slope : differentiator.number(0);
}

} // namespace moegen::moe
