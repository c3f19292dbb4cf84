#include "Compiler/ScalarFunctions.h"

#include <array>

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace moegen::moe {
namespace {

struct Function {
  Operation operation;
  llvm::StringLiteral op;
  llvm::StringLiteral device;
};

constexpr auto kFunctions = std::to_array<Function>({
    {Operation::Negate, "arith.negf", "negate"},
    {Operation::Add, "arith.addf", "add"},
    {Operation::Subtract, "arith.subf", "sub"},
    {Operation::Multiply, "arith.mulf", "mul"},
    {Operation::Divide, "arith.divf", "div"},
    {Operation::Min, "arith.minnumf", "min"},
    {Operation::Max, "arith.maxnumf", "max"},
    {Operation::Exp, "math.exp", "exp"},
    {Operation::Log, "math.log", "log"},
    {Operation::Log1p, "math.log1p", "log1p"},
    {Operation::Sqrt, "math.sqrt", "fast_sqrt"},
    {Operation::Tanh, "math.tanh", "tanh"},
    {Operation::Erf, "math.erf", "erf"},
    {Operation::Abs, "math.absf", "abs"},
    {Operation::Pow, "math.powf", "pow"},
    {Operation::Sigmoid, "moe.sigmoid", "sigmoid"},
    {Operation::Softplus, "moe.softplus", "softplus"},
});

const Function &function_for(Operation operation) {
  return *std::ranges::find(kFunctions, operation, &Function::operation);
}

} // namespace

std::optional<Term> term_of(mlir::Operation &op) {
  if (op.getNumResults() != 1 || !op.getResult(0).getType().isF32())
    return std::nullopt;
  if (auto flags = llvm::dyn_cast<mlir::arith::ArithFastMathInterface>(op);
      flags && flags.getFastMathFlagsAttr().getValue() != mlir::arith::FastMathFlags::none)
    return std::nullopt;
  if (auto constant = llvm::dyn_cast<mlir::arith::ConstantFloatOp>(op)) {
    if (!constant.value().isFinite())
      return std::nullopt;
    return Term{.operation = Operation::Number, .number = constant.value().convertToFloat()};
  }
  const auto *found = llvm::find_if(kFunctions, [&](const Function &f) { return f.op == op.getName().getStringRef(); });
  return found == kFunctions.end() ? std::nullopt : std::optional(Term{found->operation});
}

std::optional<std::string> device_function(mlir::Operation &op) {
  if (llvm::isa<mlir::arith::MinimumFOp, mlir::arith::MaximumFOp>(op))
    return llvm::isa<mlir::arith::MinimumFOp>(op) ? "moe::min_nan" : "moe::max_nan";
  const std::optional<Term> term = term_of(op);
  if (!term || term->operation == Operation::Number)
    return std::nullopt;
  return "moe::" + function_for(term->operation).device.str();
}

void build_function(ScoreOp score, const Expression &expression) {
  mlir::ImplicitLocOpBuilder builder(score.getLoc(), score.getContext());
  const mlir::Type f32 = builder.getF32Type();
  const mlir::Value x = builder.createBlock(&score.getFunction(), {}, f32, score.getLoc())->getArgument(0);
  llvm::SmallVector<mlir::Value> values;
  for (const Term &term : expression) {
    const auto operands = llvm::map_to_vector(term.operands, [&](std::size_t index) { return values[index]; });
    if (term.operation == Operation::X)
      values.push_back(x);
    else if (term.operation == Operation::Number)
      values.push_back(mlir::arith::ConstantOp::create(builder, builder.getF32FloatAttr(term.number)));
    else
      values.push_back(builder
                           .mlir::OpBuilder::create(
                               score.getLoc(), builder.getStringAttr(function_for(term.operation).op), operands, f32)
                           ->getResult(0));
  }
  YieldOp::create(builder, values.back());
}

Expression function_of(ScoreOp score) {
  Expression expression = {{Operation::X}};
  llvm::DenseMap<mlir::Value, std::size_t> indices = {{score.getBody()->getArgument(0), 0}};
  for (mlir::Operation &step : score.getBody()->without_terminator()) {
    Term term = term_of(step).value_or(Term{Operation::X});
    for (const mlir::Value operand : step.getOperands())
      term.operands.push_back(indices.lookup(operand));
    indices[step.getResult(0)] = expression.size();
    expression.push_back(term);
  }
  expression.resize(indices.lookup(score.getBody()->getTerminator()->getOperand(0)) + 1);
  return expression;
}

} // namespace moegen::moe
