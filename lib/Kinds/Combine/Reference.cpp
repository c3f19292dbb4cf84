// The combine in float64.
#include <cmath>

#include "Check/ArgumentTensors.h"
#include "Kinds/Combine/Spec.h"

namespace moegen {
namespace {

constexpr double kRounding = 0x1p-24;
constexpr double kSigmoidError = 2e-5;
constexpr double kSmallestSigmoid = 0x1p-120;

// The row of `expert_outputs` that a slot names, unless it is skipped.
std::optional<std::int64_t> source_of(const CombineSpec &spec, const Tensors &inputs, std::int64_t slot) {
  const std::int64_t position = inputs.contains("positions") ? inputs.at("positions").integer(slot) : 0;
  if (position < 0 || (!spec.by_slot && position >= inputs.at("expert_outputs").shape[0]))
    return std::nullopt;
  return spec.by_slot ? slot : position;
}

Allowances routed_sum(const CombineSpec &spec, const Tensors &inputs, std::int64_t row) {
  const Tensor &outputs = inputs.at("expert_outputs");
  std::vector<double> sums(spec.hidden_size);
  std::vector<double> sizes(spec.hidden_size);
  for (std::int64_t slot = row * spec.top_k; slot < (row + 1) * spec.top_k; ++slot) {
    const std::optional<std::int64_t> source = source_of(spec, inputs, slot);
    if (!source)
      continue;
    const double weight = spec.weighted ? inputs.at("weights").number(slot) : 1;
    for (int column = 0; column < spec.hidden_size; ++column) {
      const double term = weight * outputs.number(*source * spec.hidden_size + column);
      sums[column] += term;
      sizes[column] += std::abs(term);
    }
  }
  Allowances allowed(spec.hidden_size);
  std::ranges::transform(sums, sizes, allowed.begin(), [&](double sum, double size) {
    return widened({.value = sum, .scale = size}, 0, (spec.top_k + 1) * kRounding * size);
  });
  return allowed;
}

Allowance shared_factor(const CombineSpec &spec, const Tensors &inputs, std::int64_t row) {
  if (!spec.gate_shared)
    return exactly(1);
  Allowance gate = widened(exactly(1 / (1 + std::exp(-inputs.at("shared_gate").number(row)))), kSigmoidError);
  if (gate.value < kSmallestSigmoid)
    gate.include(0);
  return gate;
}

std::vector<ExpectedRow> expected_combine(const CombineSpec &spec, const Tensors &inputs, std::int64_t row) {
  Allowances sums = routed_sum(spec, inputs, row);
  for (Allowance &sum : sums)
    sum = sum * exactly(static_cast<float>(spec.scale));
  if (spec.add_shared) {
    const Allowance factor = shared_factor(spec, inputs, row);
    std::ranges::transform(sums, row_of(inputs.at("shared_output"), row), sums.begin(),
                           [&](const Allowance &sum, const Allowance &shared) { return sum + factor * shared; });
  }
  for (Allowance &sum : sums)
    sum = rounded_to(sum, spec.hidden_dtype);
  if (spec.norm != NormStyle::None)
    return expected_norm(norm_of(spec), inputs, row, sums);
  if (spec.add_residual)
    std::ranges::transform(sums, row_of(inputs.at("residual"), row), sums.begin(), std::plus());
  return {{{"combined", spec.hidden_size, spec.hidden_dtype}, row, sums}};
}

ExpectedOf expected_of(const CombineSpec &spec, const Tensors &inputs) {
  return [&](std::int64_t row) { return expected_combine(spec, inputs, row); };
}

} // namespace

Tensors CombineDefinition::reference(const Tensors &inputs) const {
  return write_rows(expected_of(spec(), inputs), rows_of(signature(), inputs), inputs,
                    blank_outputs(signature(), inputs));
}

Verdict CombineDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const {
  return check_rows(expected_of(spec(), inputs), spread_rows(rows_of(signature(), inputs), most_rows), inputs, outputs);
}

} // namespace moegen
