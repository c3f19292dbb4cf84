// The gate in float64.
#include <algorithm>
#include <cmath>
#include <iomanip>

#include "Check/Allowance.h"
#include "Kinds/Gate/Order.h"
#include "Support/Parallel.h"
#include "Support/Text.h"

namespace moegen {
namespace {

// A float holds a value of any of the three types exactly.
std::vector<float> row_of(const Tensor &matrix, std::int64_t row) {
  std::vector<float> values(matrix.shape[1]);
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(matrix.number(row * std::ssize(values) + i));
  return values;
}

Allowance dot(const std::vector<float> &hidden, const std::vector<float> &weights, double bias) {
  double sum = bias;
  double magnitude = std::abs(bias);
  for (std::size_t h = 0; h < hidden.size(); ++h) {
    const double product = static_cast<double>(hidden[h]) * weights[h];
    sum += product;
    magnitude += std::abs(product);
  }
  if (!std::isfinite(sum))
    return {sum};
  const double error = 0x1p-18 * magnitude * std::ceil(static_cast<double>(hidden.size()) / 8192);
  return {.value = sum, .lowest = sum - error, .highest = sum + error, .scale = magnitude};
}

// The factor is a norm's, and has its error.
Allowance times(const Allowance &logit, double factor) {
  constexpr double kFactorError = 4e-6;
  const double value = logit.value * factor;
  if (!std::isfinite(value))
    return {value};
  const double error = (logit.highest - logit.value) * factor + kFactorError * std::abs(value);
  return {.value = value, .lowest = value - error, .highest = value + error, .scale = logit.scale * factor};
}

// [rows, experts], packed.
std::vector<Allowance> logits_of(const GateSpec &spec, const Tensors &inputs, const std::vector<std::int64_t> &rows) {
  std::vector<std::vector<float>> hidden;
  hidden.reserve(rows.size());
  for (const std::int64_t row : rows)
    hidden.push_back(row_of(inputs.at("hidden"), row));
  std::vector<Allowance> logits(rows.size() * spec.experts);
  parallel_for(rows.empty() ? 0 : spec.experts, [&](std::size_t expert) {
    const auto e = static_cast<std::int64_t>(expert);
    const std::vector<float> weights = row_of(inputs.at("gate_weights"), e);
    const double bias = spec.gate_bias ? inputs.at("gate_bias").number(e) : 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      Allowance &logit = logits[i * spec.experts + e] = dot(hidden[i], weights, bias);
      if (const auto factors = inputs.find(kRowFactors); factors != inputs.end())
        logit = times(logit, factors->second.number(rows[i]));
      // An infinity meets the other operand's lesser terms too, which may be 0.
      logit.nan_too = std::isinf(logit.value) && splits_operands(spec);
    }
  });
  return logits;
}

} // namespace

Tensors GateDefinition::reference(const Tensors &inputs) const {
  const std::int64_t rows = inputs.at("hidden").shape[0];
  const std::vector<Allowance> logits = logits_of(spec(), inputs, spread_rows(rows, rows));
  Tensor tensor = Tensor::zeros(spec().logits_dtype, {rows, spec().experts});
  for (std::int64_t i = 0; i < std::ssize(logits); ++i)
    tensor.set(i, logits[i].value);
  return {{"gate_logits", std::move(tensor)}};
}

Verdict GateDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const {
  const std::vector<std::int64_t> rows = spread_rows(inputs.at("hidden").shape[0], most_rows);
  const std::vector<Allowance> logits = logits_of(spec(), inputs, rows);
  const Tensor &tensor = outputs.at("gate_logits");
  Verdict verdict;
  auto wanted = logits.begin();
  for (const std::int64_t row : rows) {
    ++verdict.rows;
    for (int e = 0; e < spec().experts; ++e, ++wanted) {
      const double got = tensor.number(row * spec().experts + e);
      if (!wanted->admits(got, tensor.dtype)) {
        verdict.fault =
            cat(std::setprecision(9), "row ", row, ": gate logit ", e, " is ", got, ", expected ", wanted->value);
        return verdict;
      }
      verdict.weight_error = std::max(verdict.weight_error, wanted->error_of(got, tensor.dtype));
    }
  }
  return verdict;
}

} // namespace moegen
