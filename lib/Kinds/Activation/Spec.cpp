#include "Kinds/Activation/Spec.h"

#include "Kinds/Rows/Fields.h"

namespace moegen {

const Kind &activation_kind() {
  static const Kind kind = {
      .name = "activation",
      .fields = with_quantization<ActivationSpec>(
          {field<&ActivationSpec::formula>("formula",
                                           "An activation: silu_and_mul (default), gelu_and_mul, relu2 and others"),
           required(field<&ActivationSpec::width>("width", "Columns of an activation's output")),
           field<&ActivationSpec::dtype>("dtype", "Of an activation's input and output: bf16 (default), f16 or f32"),
           field<&ActivationSpec::pdl>("pdl"),
           field<&ActivationSpec::limit>("limit", "Where a clamped activation clamps"),
           field<&ActivationSpec::alpha>("alpha", "What it multiplies the sigmoid's argument by"),
           field<&ActivationSpec::beta>("beta", "What it adds to u"),
           field<&ActivationSpec::gate_cap>("gate_cap", "situ's soft cap on g"),
           field<&ActivationSpec::up_cap>("up_cap", "situ's soft cap on u"),
           field<&ActivationSpec::round_factors>("round_factors",
                                                 "Round the factors of g and of u before their product, as vLLM does"),
           field<&ActivationSpec::padding>("padding", "How padding is marked: none (default), indexed or masked"),
           field<&ActivationSpec::experts>("experts")}),
      .blank = ActivationSpec(),
      .dtype_field = "dtype"};
  return kind;
}

std::shared_ptr<const Definition> define(const ActivationSpec &spec) {
  return std::make_shared<ActivationDefinition>(spec);
}

const Kind &ActivationDefinition::kind() const { return activation_kind(); }

void ActivationDefinition::validate() const {
  check_known("formula", spec().formula);
  check_range("width", spec().width, 1, 1 << 24);
  check_float("dtype", spec().dtype);
  check_padding(spec().padding, spec().experts);
  check_quantization(spec().quantization, "width", spec().width);
  if (goes_by_rows())
    check_row_width("with quantize, padding or round_factors, width", spec().width);
  for (const Constant &constant : every_constant()) {
    const std::optional<double> value = spec().*constant.in_spec;
    if (value && !takes(spec().formula, constant))
      refuse("the formula ", name_of(spec().formula), " has no ", constant.name);
    if (value)
      constant.check(constant.name, *value);
  }
}

Spec ActivationDefinition::of_kernels() const {
  ActivationSpec plain = spec();
  for (const Constant &constant : every_constant())
    (plain.*constant.in_spec).reset();
  return plain;
}

bool ActivationDefinition::goes_by_rows() const {
  return matrix().is_quantized() || spec().padding != Padding::None || spec().round_factors;
}

RowWork ActivationDefinition::work() const {
  return {.width = spec().width,
          .dtype = spec().dtype,
          .quantize = spec().quantization.quantize,
          .rows_read = input_form(spec().formula) == InputForm::Ungated ? 1 : 2,
          .packs = spec().quantization.quantize != Quantize::Row};
}

ResultMatrix ActivationDefinition::matrix() const {
  return {"output", spec().width, spec().dtype, spec().quantization, spec().experts};
}

Spec ActivationDefinition::resolved() const { return with_usual_constants(spec()); }

Signature ActivationDefinition::signature() const {
  const Extent rows = Extent::rows();
  Signature signature;
  signature.add({.name = "input",
                 .role = Role::Input,
                 .dtype = spec().dtype,
                 .shape = {rows, input_columns(spec())},
                 .stride = Extent::size("input_stride"),
                 .leads = true,
                 .hint = "see dtype and width"});
  signature.add({"output", Role::Output, matrix().stored_dtype(), {rows, spec().width}, Extent::size("output_stride")});
  signature.add({.name = "valid_rows", .role = Role::Input, .dtype = DType::I32, .shape = {1}, .is_optional = true});
  const ActivationSpec whole = with_usual_constants(spec());
  for (const Constant &constant : every_constant())
    signature.add_if(takes(spec().formula, constant), {.name = constant.name,
                                                       .role = Role::Factor,
                                                       .dtype = DType::F32,
                                                       .usual = (whole.*constant.in_spec).value_or(0),
                                                       .check = constant.check});
  add_padding_arguments(signature, spec().padding, spec().experts, rows);
  add_scale_arguments(signature, matrix(), rows);
  signature.finish();
  return signature;
}

std::vector<Step> ActivationDefinition::explain() const {
  std::vector<Step> steps = {{"formula", cat(name_of(spec().formula), ", in f32, of the rows before valid_rows")}};
  if (spec().round_factors)
    steps.push_back({"round", "the factors of g and of u, before their product"});
  if (spec().padding != Padding::None)
    steps.push_back({"skip", cat("the ", name_of(spec().padding), " padding")});
  add_quantization_step(steps, spec().quantization);
  return steps;
}

} // namespace moegen
