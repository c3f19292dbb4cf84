#include "Kinds/Activation/Formulas.h"

#include "Kernel/FieldChecks.h"

namespace moegen {
namespace {

ActivationSpec usual_constants(Formula formula) {
  switch (formula) {
  case Formula::Swigluoai:
  case Formula::SwigluoaiUninterleave:
    return {.limit = 7, .alpha = 1.702, .beta = 1};
  case Formula::Swiglustep:
    return {.limit = 7};
  case Formula::ClampedSilu:
    return {.limit = 10, .alpha = 1, .beta = 0};
  case Formula::Situ:
    return {.gate_cap = 4, .up_cap = 25};
  default:
    return {};
  }
}

void check_positive(std::string_view name, double value) {
  check_f32(name, value);
  if (value < FLT_MIN)
    refuse(name, " must be above 0, not ", value);
}

void check_cap(std::string_view name, double value) {
  check_positive(name, value);
  // Past this, a small input over the cap would lose its digits.
  if (value > 1e9)
    refuse(name, " must be at most 1e9, not ", value);
}

constexpr auto kConstants = std::to_array<Constant>({
    {"limit", &ActivationSpec::limit, &Constants::limit, check_positive},
    {"alpha", &ActivationSpec::alpha, &Constants::alpha, check_f32},
    {"beta", &ActivationSpec::beta, &Constants::beta, check_f32},
    {"gate_cap", &ActivationSpec::gate_cap, &Constants::gate_cap, check_cap},
    {"up_cap", &ActivationSpec::up_cap, &Constants::up_cap, check_cap},
});

} // namespace

std::span<const Constant> every_constant() { return kConstants; }

InputForm input_form(Formula formula) {
  if (formula == Formula::Relu2)
    return InputForm::Ungated;
  return formula == Formula::Swigluoai ? InputForm::Pairs : InputForm::Halves;
}

int input_columns(const ActivationSpec &spec) {
  return input_form(spec.formula) == InputForm::Ungated ? spec.width : 2 * spec.width;
}

bool takes(Formula formula, const Constant &constant) {
  return (usual_constants(formula).*constant.in_spec).has_value();
}

ActivationSpec with_usual_constants(ActivationSpec spec) {
  const ActivationSpec usual = usual_constants(spec.formula);
  for (const Constant &constant : kConstants)
    if (!(spec.*constant.in_spec))
      spec.*constant.in_spec = usual.*constant.in_spec;
  return spec;
}

Constants constants_of(const ActivationSpec &spec) {
  const ActivationSpec whole = with_usual_constants(spec);
  Constants constants;
  for (const Constant &constant : kConstants)
    if (takes(spec.formula, constant))
      constants.*constant.value = static_cast<float>((whole.*constant.in_spec).value_or(0));
  return constants;
}

} // namespace moegen
