#include "Check/Slope.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace moegen {
namespace {

constexpr Estimate kOne = {1};

// What does not move passes nothing on, however steep the other factor is.
Estimate chain(Estimate a, Estimate b) {
  if ((a.value == 0 && a.error == 0) || (b.value == 0 && b.error == 0))
    return {};
  const Estimate product = a * b;
  return (a.value == 0 || b.value == 0) && std::isnan(product.value) ? Estimate{0, HUGE_VAL} : product;
}

double doubt_of_order(Estimate a, Estimate b) {
  const double error = a.error + b.error;
  return std::isinf(error) || (error > 0 && std::abs(a.value - b.value) <= error) ? HUGE_VAL : 0;
}

// Of y = operation(a, b), in a and in b.
std::pair<Estimate, Estimate> partials(Operation operation, Estimate y, Estimate a, Estimate b) {
  switch (operation) {
  case Operation::X:
  case Operation::Number:
    break;
  case Operation::Negate:
    return {-kOne, {}};
  case Operation::Add:
    return {kOne, kOne};
  case Operation::Subtract:
    return {kOne, -kOne};
  case Operation::Multiply:
    return {b, a};
  case Operation::Divide:
    return {kOne / b, -y / b};
  case Operation::Exp:
    return {y, {}};
  case Operation::Log:
    return {kOne / a, {}};
  case Operation::Log1p:
    return {kOne / (kOne + a), {}};
  case Operation::Sqrt:
    return {Estimate{0.5} / y, {}};
  case Operation::Tanh:
    return {kOne - y * y, {}};
  case Operation::Erf:
    return {Estimate{2 * std::numbers::inv_sqrtpi} * estimate(Operation::Exp, -(a * a)), {}};
  case Operation::Abs:
    return {{std::abs(a.value) > 0 ? std::copysign(1, a.value) : 0, doubt_of_order(a, {})}, {}};
  case Operation::Min:
  case Operation::Max: {
    const double takes_b = y.value == b.value ? 1 : 0;
    return {{1 - takes_b, doubt_of_order(a, b)}, {takes_b, doubt_of_order(a, b)}};
  }
  case Operation::Pow: {
    // A whole exponent stays whole, and so still suits a negative base.
    const bool is_whole = b.error == 0 && b.value == std::round(b.value) && std::abs(b.value) < 0x1p24;
    return {chain(b, estimate(Operation::Pow, a, is_whole ? Estimate{b.value - 1} : b - kOne)),
            chain(y, estimate(Operation::Log, a))};
  }
  case Operation::Sigmoid:
    return {y * estimate(Operation::Sigmoid, -a), {}};
  case Operation::Softplus:
    return {estimate(Operation::Sigmoid, a), {}};
  }
  return {};
}

} // namespace

Estimate slope_of(const Expression &expression, Estimate x) {
  std::vector<Estimate> values;
  std::vector<Estimate> slopes;
  for (const Term &term : expression) {
    if (term.operands.empty()) {
      values.push_back(term.operation == Operation::X ? x : Estimate{term.number});
      slopes.push_back(term.operation == Operation::X ? kOne : Estimate{});
      continue;
    }
    const std::size_t a = term.operands.front();
    const std::size_t b = term.operands.back();
    values.push_back(estimate(term.operation, values[a], term.operands.size() == 2 ? values[b] : Estimate{}));
    const auto [in_a, in_b] = partials(term.operation, values.back(), values[a], values[b]);
    slopes.push_back(chain(in_a, slopes[a]) + chain(in_b, slopes[b]));
  }
  return slopes.back();
}

} // namespace moegen
