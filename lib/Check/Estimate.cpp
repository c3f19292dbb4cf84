#include "Check/Estimate.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace moegen {
namespace {

double apply(Operation operation, double a, double b) {
  switch (operation) {
  case Operation::X:
  case Operation::Number:
    break;
  case Operation::Negate:
    return -a;
  case Operation::Add:
    return a + b;
  case Operation::Subtract:
    return a - b;
  case Operation::Multiply:
    return a * b;
  case Operation::Divide:
    return a / b;
  case Operation::Exp:
    return std::exp(a);
  case Operation::Log:
    return std::log(a);
  case Operation::Log1p:
    return std::log1p(a);
  case Operation::Sqrt:
    return std::sqrt(a);
  case Operation::Tanh:
    return std::tanh(a);
  case Operation::Erf:
    return std::erf(a);
  case Operation::Abs:
    return std::abs(a);
  case Operation::Min:
    return std::fmin(a, b);
  case Operation::Max:
    return std::fmax(a, b);
  case Operation::Pow:
    return std::pow(a, b);
  case Operation::Sigmoid:
    return 1 / (1 + std::exp(-a));
  case Operation::Softplus:
    return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
  }
  return a;
}

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b)))
    return 0;
  return std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL;
}

} // namespace

// What the operands' errors can do, and then the operation's own: a few units in the last place, or an underflow.
Estimate estimate(Operation operation, Estimate a, Estimate b) {
  const double value = apply(operation, a.value, b.value);
  const bool crosses_pole = operation == Operation::Divide && b.error > 0 && std::abs(b.value) <= b.error;
  // A negative base has a power only where the exponent is whole.
  const bool may_be_whole =
      operation == Operation::Pow && a.value < 0 && b.error > 0 && std::abs(b.value - std::round(b.value)) <= b.error;
  if (std::isinf(a.error) || std::isinf(b.error) || crosses_pole || may_be_whole ||
      (std::isfinite(value) && std::abs(value) > FLT_MAX))
    return {value, HUGE_VAL};
  double error = 0;
  for (const double da : {-a.error, a.error})
    for (const double db : {-b.error, b.error})
      error = std::max(error, distance(apply(operation, a.value + da, b.value + db), value));
  if (!std::isfinite(value) || value == 0)
    return {value, error};
  const bool takes_exponential = operation == Operation::Sigmoid || operation == Operation::Softplus;
  const double units = 8 + (takes_exponential ? std::clamp(-a.value, 0.0, 128.0) : 0);
  const double underflow = operation == Operation::Sqrt && a.value < FLT_MIN ? value : FLT_MIN;
  return {value, error + units * 0x1p-24 * std::abs(value) + underflow};
}

Estimate evaluate(const Expression &expression, Estimate x) {
  std::vector<Estimate> values;
  values.reserve(expression.size());
  for (const Term &term : expression) {
    if (term.operands.empty())
      values.push_back(term.operation == Operation::X ? x : Estimate{term.number});
    else
      values.push_back(estimate(term.operation, values[term.operands.front()],
                                term.operands.size() == 2 ? values[term.operands.back()] : Estimate{}));
  }
  return values.back();
}

} // namespace moegen
