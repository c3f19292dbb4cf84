// The activations in float64.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "Check/ArgumentTensors.h"
#include "Kinds/Activation/Spec.h"
#include "Kinds/Rows/Reference.h"
#include "Support/Text.h"

namespace moegen {
namespace {

constexpr double kRelativeError = 2e-5;
constexpr double kGeluError = 0x1p-22;
constexpr double kSmallestSigmoid = 0x1p-120;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// These two let NaN through.
double at_most(double x, double limit) { return x > limit ? limit : x; }
double clamped(double x, double limit) { return x < -limit ? -limit : at_most(x, limit); }

// Every formula but relu2 has one factor that rises from 0 to 1 with g. The absolute promises are about that factor.
class Activator {
public:
  Activator(const ActivationSpec &spec, const Tensors &inputs)
      : spec_(spec), constants_(constants_of(spec)), input_(inputs.at("input")) {}

  [[nodiscard]] Allowance at(std::int64_t row, std::int64_t column) const {
    const bool interleaved = spec_.formula == Formula::Swigluoai;
    const std::int64_t first = row * input_.shape[1] + (interleaved ? 2 * column : column);
    const double g = input_.number(first);
    const double u = spec_.formula == Formula::Relu2 ? 0 : input_.number(first + (interleaved ? 1 : spec_.width));
    const double of_u = factor_of_u(g, u);
    if (!spec_.round_factors)
      return times_factor_of_g(g, of_u);
    return rounded_to(times_factor_of_g(g, 1), spec_.dtype) *
           rounded_to(widened(exactly(of_u), kRelativeError), spec_.dtype);
  }

private:
  [[nodiscard]] Allowance times_factor_of_g(double g, double other) const {
    const auto result = [&](double rising) { return factor_of_g(g, rising) * other; };
    const double factor = rising_factor(g);
    const double value = result(factor);
    Allowance allowed = exactly(value);
    allowed.include(value * (1 - kRelativeError));
    allowed.include(value * (1 + kRelativeError));
    const bool is_gelu = spec_.formula == Formula::GeluAndMul;
    if (is_gelu) {
      allowed.include(result(factor - kGeluError));
      allowed.include(result(factor + kGeluError));
      allowed.scale = std::max(allowed.scale, std::abs(g * other) * kGeluError / kRelativeError);
    }
    if (factor < (is_gelu ? kGeluError : kSmallestSigmoid)) {
      allowed.include(result(0));
      allowed.scale = 0;
    }
    return allowed;
  }

  // 1 + erf and 1 + tanh would cancel for negative g, even in float64, so they are written without the sum.
  [[nodiscard]] double rising_factor(double g) const {
    switch (spec_.formula) {
    case Formula::Relu2:
      return 1;
    case Formula::GeluAndMul:
      return std::erfc(-g / std::numbers::sqrt2) / 2;
    case Formula::GeluTanhAndMul:
      return sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (g + 0.044715 * g * g * g));
    case Formula::ClampedSilu:
    case Formula::Swigluoai:
    case Formula::SwigluoaiUninterleave:
      return sigmoid(constants_.alpha * at_most(g, constants_.limit));
    case Formula::SiluAndMul:
    case Formula::Swiglustep:
    case Formula::Situ:
      break;
    }
    return sigmoid(g);
  }

  [[nodiscard]] double factor_of_g(double g, double rising) const {
    switch (spec_.formula) {
    case Formula::Relu2:
      return g < 0 ? 0 : g;
    case Formula::ClampedSilu:
    case Formula::Swigluoai:
    case Formula::SwigluoaiUninterleave:
      return at_most(g, constants_.limit) * rising;
    case Formula::Swiglustep:
      return at_most(g * rising, constants_.limit);
    case Formula::Situ:
      return constants_.gate_cap * std::tanh(g / constants_.gate_cap) * rising;
    case Formula::SiluAndMul:
    case Formula::GeluAndMul:
    case Formula::GeluTanhAndMul:
      break;
    }
    return g * rising;
  }

  [[nodiscard]] double factor_of_u(double g, double u) const {
    switch (spec_.formula) {
    case Formula::Relu2: // which has no u
      return factor_of_g(g, 1);
    case Formula::ClampedSilu:
    case Formula::Swigluoai:
    case Formula::SwigluoaiUninterleave:
      return clamped(u, constants_.limit) + constants_.beta;
    case Formula::Swiglustep:
      return clamped(u, constants_.limit);
    case Formula::Situ:
      return constants_.up_cap * std::tanh(u / constants_.up_cap);
    case Formula::SiluAndMul:
    case Formula::GeluAndMul:
    case Formula::GeluTanhAndMul:
      break;
    }
    return u;
  }

  const ActivationSpec &spec_;
  Constants constants_;
  const Tensor &input_;
};

std::int64_t valid_rows_of(const Tensors &inputs) {
  const std::int64_t rows = inputs.at("input").shape[0];
  return inputs.contains("valid_rows") ? std::clamp<std::int64_t>(inputs.at("valid_rows").integer(0), 0, rows) : rows;
}

std::vector<bool> skipped_rows(const ActivationSpec &spec, const Tensors &inputs) {
  std::vector<bool> is_skipped = find_padding(spec.padding, inputs, inputs.at("input").shape[0]);
  std::fill(is_skipped.begin() + valid_rows_of(inputs), is_skipped.end(), true);
  return is_skipped;
}

ExpectedOf expected_of(const ActivationDefinition &definition, const Tensors &inputs,
                       const std::vector<bool> &is_skipped) {
  return [&, activator = Activator(definition.spec(), inputs)](std::int64_t row) -> std::vector<ExpectedRow> {
    if (is_skipped[row])
      return {};
    Allowances values(definition.spec().width);
    for (int column = 0; column < definition.spec().width; ++column)
      values[column] = activator.at(row, column);
    return {{definition.matrix(), row, std::move(values)}};
  };
}

} // namespace

// Skipped rows stay as blank outputs have them.
Tensors ActivationDefinition::reference(const Tensors &inputs) const {
  const std::vector<bool> is_skipped = skipped_rows(spec(), inputs);
  return write_rows(expected_of(*this, inputs, is_skipped), std::ssize(is_skipped), inputs,
                    blank_outputs(signature(), inputs));
}

Verdict ActivationDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const {
  const std::vector<bool> is_skipped = skipped_rows(spec(), inputs);
  std::vector<std::int64_t> live;
  for (std::int64_t row = 0; row < std::ssize(is_skipped); ++row)
    if (!is_skipped[row])
      live.push_back(row);
  std::vector<std::int64_t> chosen = spread_rows(std::ssize(live), most_rows);
  for (std::int64_t &row : chosen)
    row = live[row];
  Verdict verdict = check_rows(expected_of(*this, inputs, is_skipped), chosen, inputs, outputs);
  if (verdict.fault || live.size() == is_skipped.size())
    return verdict;
  verdict.rows += std::ssize(is_skipped) - std::ssize(live);
  if (const auto row = find_changed_row(matrix(), is_skipped, outputs, blank_outputs(signature(), inputs)))
    verdict.fault =
        cat("row ", *row, ", which is ", *row < valid_rows_of(inputs) ? "padding" : "past valid_rows", ", was written");
  return verdict;
}

} // namespace moegen
