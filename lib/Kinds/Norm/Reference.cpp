// The norm in float64, with the roundings that its style names.
#include <cmath>

#include "Check/ArgumentTensors.h"
#include "Kinds/Norm/Spec.h"

namespace moegen {
namespace {

constexpr double kInverseError = 4e-6;

Allowance inverse_rms(const Allowances &values, double epsilon) {
  Allowance squares;
  for (const Allowance &value : values) {
    const Allowance size = magnitude(value);
    squares.value += size.value * size.value;
    squares.lowest += size.lowest * size.lowest;
    squares.highest += size.highest * size.highest;
    squares.nan_too = squares.nan_too || size.nan_too;
  }
  const auto inverse_of = [&](double sum) {
    // A sum that is too large for f32 is infinite, as it is in the engines.
    return std::isinf(static_cast<float>(sum)) ? 0 : 1 / std::sqrt(sum / static_cast<double>(values.size()) + epsilon);
  };
  Allowance inverse = exactly(inverse_of(squares.value));
  inverse.nan_too = squares.nan_too;
  inverse.include(inverse_of(squares.lowest));
  inverse.include(inverse_of(squares.highest));
  return widened(inverse, kInverseError);
}

ExpectedOf expected_of(const NormSpec &spec, const Tensors &inputs) {
  return [&](std::int64_t row) { return expected_norm(spec, inputs, row, row_of(inputs.at("hidden"), row)); };
}

} // namespace

std::vector<ExpectedRow> expected_norm(const NormSpec &spec, const Tensors &inputs, std::int64_t row,
                                       Allowances hidden) {
  const DType dtype = spec.hidden_dtype;
  std::vector<ExpectedRow> expected;
  if (spec.add_residual) {
    std::ranges::transform(hidden, row_of(inputs.at("residual"), row), hidden.begin(), std::plus());
    expected.push_back({{"new_residual", spec.hidden_size, dtype}, row, hidden});
    if (spec.norm == NormStyle::Transformers)
      for (Allowance &sum : hidden)
        sum = rounded_to(sum, dtype);
  }
  const Allowance inverse = inverse_rms(hidden, static_cast<float>(spec.norm_epsilon));
  const Allowances weights = row_of(inputs.at("norm_weights"), 0);
  std::ranges::transform(hidden, weights, hidden.begin(), [&](const Allowance &value, const Allowance &weight) {
    const Allowance unit = value * inverse;
    return (rounds_before_weight(spec) ? rounded_to(unit, dtype) : unit) *
           (spec.norm_offset ? exactly(1) + weight : weight);
  });
  expected.push_back({{"normed", spec.hidden_size, dtype}, row, hidden});
  if (quantized_matrix(spec).is_quantized())
    expected.push_back({quantized_matrix(spec), row, hidden});
  return expected;
}

Tensors NormDefinition::reference(const Tensors &inputs) const {
  return write_rows(expected_of(spec(), inputs), inputs.at("hidden").shape[0], inputs,
                    blank_outputs(signature(), inputs));
}

Verdict NormDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const {
  return check_rows(expected_of(spec(), inputs), spread_rows(inputs.at("hidden").shape[0], most_rows), inputs, outputs);
}

} // namespace moegen
