#include "Compiler/IR/ScalarFunctions.h"

#include <array>

#include "Support/Text.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace moegen::moe {
namespace {

struct Function {
  std::optional<Operation> operation; // if a score may hold it
  llvm::StringLiteral op;
  llvm::StringLiteral written; // in a comment: an operator, or a function's name
  DeviceFunction device;
};

constexpr const char *kBasic = "core/intrinsics/basic.cuh";
constexpr const char *kMath = "core/intrinsics/math.cuh";

constexpr auto kFunctions = std::to_array<Function>({
    {Operation::Negate, "arith.negf", "-", {"core/signs.cuh", "negate", "negated"}},
    {Operation::Add, "arith.addf", "+", {kBasic, "add", "sum"}},
    {Operation::Subtract, "arith.subf", "-", {kBasic, "sub", "difference"}},
    {Operation::Multiply, "arith.mulf", "*", {kBasic, "mul", "product"}},
    {Operation::Divide, "arith.divf", "/", {kMath, "div", "quotient"}},
    {Operation::Min, "arith.minnumf", "min", {kBasic, "min", "smaller"}},
    {Operation::Max, "arith.maxnumf", "max", {kBasic, "max", "larger"}},
    {Operation::Exp, "math.exp", "exp", {kMath, "exp", "exponential"}},
    {Operation::Log, "math.log", "log", {kMath, "log", "logarithm"}},
    {Operation::Log1p, "math.log1p", "log1p", {kMath, "log1p", "logarithm"}},
    {Operation::Sqrt, "math.sqrt", "sqrt", {"core/intrinsics/fast_sqrt.cuh", "fast_sqrt", "root"}},
    {Operation::Tanh, "math.tanh", "tanh", {kMath, "tanh", "tanh"}},
    {Operation::Erf, "math.erf", "erf", {kMath, "erf", "erf"}},
    {Operation::Abs, "math.absf", "abs", {kBasic, "abs", "magnitude"}},
    {Operation::Pow, "math.powf", "pow", {kMath, "pow", "power"}},
    {Operation::Sigmoid, "moe.sigmoid", "sigmoid", {"core/sigmoid.cuh", "sigmoid", "sigmoid"}},
    {Operation::Softplus, "moe.softplus", "softplus", {"core/softplus.cuh", "softplus", "softplus"}},
    {std::nullopt, "arith.minimumf", "min", {kBasic, "min_nan", "smaller"}},
    {std::nullopt, "arith.maximumf", "max", {"core/signs.cuh", "max_nan", "larger"}},
    {std::nullopt, "moe.differs", "differs", {"backward/slopes.cuh", "differs", "step"}},
    {std::nullopt, "moe.chain", "chain", {"backward/slopes.cuh", "chain", "slope"}},
});

const Function &function_for(Operation operation) {
  return *std::ranges::find(kFunctions, std::optional(operation), &Function::operation);
}

// Null if there is none.
const Function *function_for(mlir::Operation &op) {
  if (op.getNumResults() != 1 || !op.getResult(0).getType().isF32())
    return nullptr;
  if (auto flags = llvm::dyn_cast<mlir::arith::ArithFastMathInterface>(op);
      flags && flags.getFastMathFlagsAttr().getValue() != mlir::arith::FastMathFlags::none)
    return nullptr;
  const auto *found = llvm::find_if(kFunctions, [&](const Function &f) { return f.op == op.getName().getStringRef(); });
  return found == kFunctions.end() ? nullptr : found;
}

// The operands of an operator get brackets if they are operators themselves.
std::string text_of(mlir::Value value, llvm::ArrayRef<llvm::StringRef> inputs, bool bracketed) {
  if (const auto input = llvm::dyn_cast<mlir::BlockArgument>(value))
    return inputs[input.getArgNumber()].str();
  mlir::Operation &step = *value.getDefiningOp();
  const Function *function = function_for(step);
  if (function == nullptr)
    return shortest(term_of(step).value_or(Term{}).number);
  const std::string written = function->written.str();
  const bool is_operator = written.size() == 1;
  const auto operands =
      llvm::map_to_vector(step.getOperands(), [&](mlir::Value one) { return text_of(one, inputs, is_operator); });
  if (!is_operator)
    return cat(written, '(', moegen::join(operands, ", "), ')');
  if (operands.size() == 1)
    return written + operands[0];
  const std::string text = cat(operands[0], ' ', written, ' ', operands[1]);
  return bracketed ? cat('(', text, ')') : text;
}

} // namespace

std::optional<Term> term_of(mlir::Operation &op) {
  if (auto constant = llvm::dyn_cast<mlir::arith::ConstantFloatOp>(op)) {
    if (!constant.getType().isF32() || !constant.value().isFinite())
      return std::nullopt;
    return Term{.operation = Operation::Number, .number = constant.value().convertToFloat()};
  }
  const Function *function = function_for(op);
  return function != nullptr && function->operation ? std::optional(Term{*function->operation}) : std::nullopt;
}

const DeviceFunction *device_function(mlir::Operation &op) {
  const Function *function = function_for(op);
  return function == nullptr ? nullptr : &function->device;
}

std::string function_text(mlir::Block &body, llvm::ArrayRef<llvm::StringRef> inputs) {
  return text_of(body.getTerminator()->getOperand(0), inputs, /*bracketed=*/false);
}

mlir::Value build_expression(mlir::ImplicitLocOpBuilder &builder, const Expression &expression, mlir::Value x) {
  const mlir::Type f32 = builder.getF32Type();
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
                               builder.getLoc(), builder.getStringAttr(function_for(term.operation).op), operands, f32)
                           ->getResult(0));
  }
  return values.back();
}

void build_function(ScoreOp score, const Expression &expression) {
  mlir::ImplicitLocOpBuilder builder(score.getLoc(), score.getContext());
  builder.createBlock(&score.getFunction(), {}, builder.getF32Type(), score.getLoc());
  YieldOp::create(builder, build_expression(builder, expression, score.getBody()->getArgument(0)));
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
