// The activations in float64.

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numbers>

#include "Check/Allowance.h"
#include "Check/ArgumentTensors.h"
#include "Kinds/Activation/Spec.h"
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
    const double factor = rising_factor(g);
    const double value = result(g, u, factor);
    Allowance allowed = {.value = value, .scale = std::abs(value)};
    allowed.include(value * (1 - kRelativeError));
    allowed.include(value * (1 + kRelativeError));
    const bool is_gelu = spec_.formula == Formula::GeluAndMul;
    if (is_gelu) {
      allowed.include(result(g, u, factor - kGeluError));
      allowed.include(result(g, u, factor + kGeluError));
      allowed.scale = std::max(allowed.scale, std::abs(g * u) * kGeluError / kRelativeError);
    }
    if (factor < (is_gelu ? kGeluError : kSmallestSigmoid)) {
      allowed.include(result(g, u, 0));
      allowed.scale = 0;
    }
    return allowed;
  }

private:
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

  [[nodiscard]] double result(double g, double u, double factor) const {
    switch (spec_.formula) {
    case Formula::Relu2:
      return g < 0 ? 0 : g * g;
    case Formula::ClampedSilu:
    case Formula::Swigluoai:
    case Formula::SwigluoaiUninterleave:
      return at_most(g, constants_.limit) * factor * (clamped(u, constants_.limit) + constants_.beta);
    case Formula::Swiglustep:
      return at_most(g * factor, constants_.limit) * clamped(u, constants_.limit);
    case Formula::Situ:
      return constants_.gate_cap * std::tanh(g / constants_.gate_cap) * factor * constants_.up_cap *
             std::tanh(u / constants_.up_cap);
    case Formula::SiluAndMul:
    case Formula::GeluAndMul:
    case Formula::GeluTanhAndMul:
      break;
    }
    return g * factor * u;
  }

  const ActivationSpec &spec_;
  Constants constants_;
  const Tensor &input_;
};

std::int64_t valid_rows_of(const Tensors &inputs) {
  const std::int64_t rows = inputs.at("input").shape[0];
  return inputs.contains("valid_rows") ? std::clamp<std::int64_t>(inputs.at("valid_rows").integer(0), 0, rows) : rows;
}

Tensor blank_output(const ActivationSpec &spec, const Tensors &inputs) {
  return std::move(blank_outputs(Spec(spec)->signature(), inputs).at("output"));
}

std::optional<std::string> find_stray_write(const ActivationSpec &spec, const Tensors &inputs, const Tensor &output) {
  const std::int64_t row_bytes = std::int64_t{spec.width} * size_of(spec.dtype);
  const std::int64_t start = valid_rows_of(inputs) * row_bytes;
  if (start == std::ssize(output.bytes))
    return std::nullopt;
  const std::string junk = blank_output(spec, inputs).bytes;
  const auto changed = std::mismatch(junk.begin() + start, junk.end(), output.bytes.begin() + start).first;
  if (changed == junk.end())
    return std::nullopt;
  return cat("row ", (changed - junk.begin()) / row_bytes, ", which is past valid_rows, was written");
}

} // namespace

// Rows past `valid_rows` stay as blank outputs have them.
Tensors ActivationDefinition::reference(const Tensors &inputs) const {
  const Activator activator(spec(), inputs);
  const std::int64_t rows = valid_rows_of(inputs);
  Tensor output = blank_output(spec(), inputs);
  for (std::int64_t row = 0; row < rows; ++row)
    for (int column = 0; column < spec().width; ++column)
      output.set(row * spec().width + column, activator.at(row, column).value);
  return {{"output", std::move(output)}};
}

Verdict ActivationDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const {
  const Activator activator(spec(), inputs);
  const Tensor &output = outputs.at("output");
  Verdict verdict;
  for (const std::int64_t row : spread_rows(valid_rows_of(inputs), most_rows)) {
    ++verdict.rows;
    for (int column = 0; column < spec().width; ++column) {
      const Allowance wanted = activator.at(row, column);
      const double got = output.number(row * spec().width + column);
      if (!wanted.admits(got, spec().dtype)) {
        verdict.fault =
            cat(std::setprecision(9), "row ", row, ": output ", column, " is ", got, ", expected ", wanted.value);
        return verdict;
      }
      verdict.weight_error = std::max(verdict.weight_error, wanted.error_of(got, spec().dtype));
    }
  }
  verdict.rows += inputs.at("input").shape[0] - valid_rows_of(inputs);
  verdict.fault = find_stray_write(spec(), inputs, output);
  return verdict;
}

} // namespace moegen
