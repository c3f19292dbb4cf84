#include "Check/EstimatedRows.h"

#include <algorithm>
#include <cmath>

#include "Check/Allowance.h"
#include "Support/Text.h"

namespace moegen {
namespace {

constexpr double kLargest = 0x1p119;

void check_row(const std::string &name, const Estimates &values, std::int64_t row, const Tensor &output,
               bool may_be_nan, Verdict &verdict) {
  double size = 0;
  for (const Estimate one : values)
    size = std::fmax(size, std::abs(one.value));
  for (std::int64_t column = 0; column < std::ssize(values) && !verdict.fault; ++column) {
    const auto [value, error] = values[column];
    const double result = output.number(row * std::ssize(values) + column);
    const Allowance allowed = {.value = value, .lowest = value - error, .highest = value + error, .scale = size};
    if (std::isfinite(error) ? !allowed.admits(result, output.dtype)
                             : !may_be_nan && std::isnan(result) && !std::isnan(value))
      verdict.fault =
          cat("row ", row, ": ", name, " has ", result, " in column ", column, ", and float64 gives ", value);
    if (error < size / 100) // and so the row does not cancel to nothing
      verdict.weight_error = std::max(verdict.weight_error, allowed.error_of(result, output.dtype));
  }
}

} // namespace

Estimate sum_of(const Estimates &terms, double depth) {
  Estimate sum;
  double size = 0;
  for (const auto [value, error] : terms) {
    sum = {sum.value + value, sum.error + error};
    size += std::abs(value);
  }
  return {sum.value, size <= largest_value(DType::F32) ? sum.error + depth * 0x1p-24 * size : HUGE_VAL};
}

Estimate exp_below(Estimate z, double top) {
  if (std::isfinite(z.value) && std::isfinite(top))
    return estimate(Operation::Exp, z - Estimate{top});
  return {z.value == top ? 1.0 : 0.0, std::isinf(z.error) ? HUGE_VAL : 0};
}

Estimate finite_score(const Expression &function, Estimate x) {
  const Estimate score = evaluate(function, x);
  return {std::isnan(score.value) ? 0 : std::clamp(score.value, -kLargest, kLargest), score.error};
}

Estimate smooth_slope(const Expression &function, Estimate x) {
  const Estimate y = evaluate(function, x);
  const Estimate slope = slope_of(function, x);
  if (std::abs(y.value) <= kLargest && std::isfinite(slope.value))
    return {slope.value, std::isinf(y.error) ? HUGE_VAL : slope.error};
  return {0, std::isinf(y.error) || std::isinf(slope.error) ? HUGE_VAL : 0};
}

Tensors write_estimates(const EstimatedRows &expected, std::int64_t rows, Tensors outputs) {
  for (std::int64_t row = 0; row < rows; ++row)
    for (const auto &[name, values] : expected(row))
      for (std::int64_t column = 0; column < std::ssize(values); ++column)
        outputs.at(name).set(row * std::ssize(values) + column, values[column].value);
  return outputs;
}

Verdict check_estimates(const EstimatedRows &expected, const std::vector<std::int64_t> &rows, const Tensors &outputs,
                        bool may_be_nan) {
  Verdict verdict;
  for (; verdict.rows < std::ssize(rows) && !verdict.fault; ++verdict.rows)
    for (const auto &[name, values] : expected(rows[verdict.rows]))
      check_row(name, values, rows[verdict.rows], outputs.at(name), may_be_nan, verdict);
  return verdict;
}

} // namespace moegen
