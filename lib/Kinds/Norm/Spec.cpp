#include "Kinds/Norm/Spec.h"

#include "Kinds/Rows/Fields.h"

namespace moegen {
namespace {

void check_epsilon(std::string_view name, double value) {
  check_f32(name, value);
  // Above this, squares that are too small for f32 make no difference.
  if (static_cast<float>(value) < 1e-30F)
    refuse(name, " must be at least 1e-30, not ", value);
}

} // namespace

const Kind &norm_kind() {
  static const Kind kind = {
      .name = "norm",
      .fields = with_quantization<NormSpec>(
          {required(field<&NormSpec::hidden_size>("hidden_size")), field<&NormSpec::hidden_dtype>("hidden_dtype"),
           field<&NormSpec::norm>("norm"), field<&NormSpec::norm_epsilon>("norm_epsilon"),
           field<&NormSpec::add_residual>("add_residual"), field<&NormSpec::norm_offset>("norm_offset"),
           field<&NormSpec::pdl>("pdl"), field<&NormSpec::constant_tables>("constant_tables")}),
      .blank = NormSpec(),
      .dtype_field = "hidden_dtype"};
  return kind;
}

std::shared_ptr<const Definition> define(const NormSpec &spec) { return std::make_shared<NormDefinition>(spec); }

const Kind &NormDefinition::kind() const { return norm_kind(); }

void check_norm(const NormSpec &spec) {
  check_row_width("hidden_size", spec.hidden_size);
  check_float("hidden_dtype", spec.hidden_dtype);
  check_known("norm", spec.norm);
  check_epsilon("norm_epsilon", spec.norm_epsilon);
  check_quantization(spec.quantization, "hidden_size", spec.hidden_size);
  if (spec.norm == NormStyle::None && (spec.norm_offset || spec.quantization != Quantization()))
    refuse(spec.norm_offset ? "norm_offset" : "quantize", " needs a norm: set norm to vllm, sglang or transformers");
}

void NormDefinition::validate() const {
  if (spec().norm == NormStyle::None)
    refuse("norm must be vllm, sglang or transformers here, not none");
  check_norm(spec());
}

Spec NormDefinition::of_kernels() const {
  NormSpec plain = spec();
  plain.norm_epsilon = NormSpec().norm_epsilon;
  return plain;
}

void add_norm_arguments(Signature &signature, const NormSpec &spec) {
  const std::vector<Extent> shape = {Extent::rows(), spec.hidden_size};
  const bool has_norm = spec.norm != NormStyle::None;
  const ResultMatrix quantized = quantized_matrix(spec);
  signature.add_if(spec.add_residual, {"residual", Role::Input, spec.hidden_dtype, shape});
  signature.add_if(has_norm, {"norm_weights", Role::Input, spec.hidden_dtype, {spec.hidden_size}});
  signature.add_if(has_norm, {"normed", Role::Output, spec.hidden_dtype, shape});
  signature.add_if(has_norm && spec.add_residual, {"new_residual", Role::Output, spec.hidden_dtype, shape});
  signature.add_if(quantized.is_quantized(), {quantized.name, Role::Output, DType::E4M3, shape});
  add_scale_arguments(signature, quantized, Extent::rows());
  signature.add_if(has_norm, {.name = "norm_epsilon",
                              .role = Role::Factor,
                              .dtype = DType::F32,
                              .usual = spec.norm_epsilon,
                              .check = check_epsilon});
}

Signature NormDefinition::signature() const {
  Signature signature(kMostTokens);
  signature.add(hidden_argument(spec().hidden_dtype, spec().hidden_size));
  add_norm_arguments(signature, spec());
  signature.finish();
  return signature;
}

std::vector<Step> norm_steps(const NormSpec &spec) {
  std::vector<Step> steps;
  if (spec.add_residual)
    steps.push_back({"residual", "added in f32"});
  if (spec.norm != NormStyle::None)
    steps.push_back({"norm", cat("RMSNorm of ", spec.hidden_size, ' ', name_of(spec.hidden_dtype), " states, times ",
                                 spec.norm_offset ? "1 + " : "", "the weights, rounded as in ", name_of(spec.norm))});
  add_quantization_step(steps, spec.quantization);
  return steps;
}

std::vector<Step> NormDefinition::explain() const { return norm_steps(spec()); }

RowWork NormDefinition::work() const {
  return {spec().hidden_size, spec().hidden_dtype, spec().quantization.quantize, /*has_norm=*/true,
          /*rows_read=*/spec().add_residual ? 2 : 1};
}

std::vector<Launch> NormDefinition::launches(const Schedule &schedule, std::int64_t rows,
                                             const Target & /*target*/) const {
  if (rows == 0)
    return {};
  return {over_rows(work(), {.spec = of_kernels(),
                             .schedule = schedule,
                             .task = "normalize",
                             .name = cat("moe_norm_h", spec().hidden_size),
                             .purpose = "RMSNorm of each row"})};
}

} // namespace moegen
