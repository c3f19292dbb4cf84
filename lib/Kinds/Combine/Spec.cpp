#include "Kinds/Combine/Spec.h"

#include "Kinds/Rows/Fields.h"
#include "Support/Figures.h"

namespace moegen {

const Kind &combine_kind() {
  static const Kind kind = {
      .name = "combine",
      .fields = with_quantization<CombineSpec>(
          {required(field<&CombineSpec::hidden_size>("hidden_size")), required(field<&CombineSpec::top_k>("top_k")),
           field<&CombineSpec::hidden_dtype>("hidden_dtype"),
           field<&CombineSpec::by_slot>("by_slot", "A combine's rows lie in the order of the slots"),
           field<&CombineSpec::weighted>("weighted", "It multiplies them by their weights (default: on)"),
           field<&CombineSpec::weights_dtype>("weights_dtype"), field<&CombineSpec::scale>("scale"),
           field<&CombineSpec::add_shared>("add_shared", "It adds the shared expert's output"),
           field<&CombineSpec::gate_shared>("gate_shared", "It multiplies that by a sigmoid first, as Qwen does"),
           field<&CombineSpec::add_residual>("add_residual"), field<&CombineSpec::norm>("norm"),
           field<&CombineSpec::norm_epsilon>("norm_epsilon"), field<&CombineSpec::norm_offset>("norm_offset"),
           field<&CombineSpec::pdl>("pdl"), field<&CombineSpec::constant_tables>("constant_tables"),
           field<&CombineSpec::early_routes>("early_routes", "It may read positions and weights before the PDL wait")}),
      .blank = CombineSpec(),
      .dtype_field = "hidden_dtype"};
  return kind;
}

std::shared_ptr<const Definition> define(const CombineSpec &spec) { return std::make_shared<CombineDefinition>(spec); }

const Kind &CombineDefinition::kind() const { return combine_kind(); }

NormSpec norm_of(const CombineSpec &spec) {
  return {spec.hidden_size,  spec.hidden_dtype,    spec.norm,
          spec.norm_epsilon, spec.add_residual,    spec.norm_offset,
          spec.pdl,          spec.constant_tables, spec.quantization};
}

void CombineDefinition::validate() const {
  check_norm(norm_of(spec()));
  check_range("top_k", spec().top_k, 1, kMostSlotsOfRow);
  check_float("weights_dtype", spec().weights_dtype);
  check_f32("scale", spec().scale);
  if (spec().gate_shared && !spec().add_shared)
    refuse("gate_shared needs add_shared");
}

Spec CombineDefinition::of_kernels() const {
  const CombineSpec usual;
  CombineSpec plain = spec();
  plain.scale = usual.scale;
  plain.norm_epsilon = usual.norm_epsilon;
  if (!plain.weighted)
    plain.weights_dtype = usual.weights_dtype;
  if (plain.norm == NormStyle::None)
    plain.constant_tables = usual.constant_tables;
  return plain;
}

Signature CombineDefinition::signature() const {
  const CombineSpec &spec = this->spec();
  const Extent rows = Extent::rows();
  const Extent sorted_rows = Extent::size("sorted_rows");
  Signature signature(kMostTokens);
  signature.add({.name = "expert_outputs",
                 .role = Role::Input,
                 .dtype = spec.hidden_dtype,
                 .shape = spec.by_slot ? std::vector<Extent>{rows, spec.top_k, spec.hidden_size}
                                       : std::vector<Extent>{sorted_rows, spec.hidden_size},
                 .leads = spec.by_slot,
                 .hint = "see hidden_dtype, top_k and hidden_size"});
  signature.add_if(!spec.by_slot,
                   {.name = sorted_rows.name(), .role = Role::Size, .least = min(rows, 1), .most = kMostRows});
  signature.add({.name = "positions",
                 .role = Role::Input,
                 .dtype = DType::I32,
                 .shape = {rows, spec.top_k},
                 .is_optional = spec.by_slot,
                 .leads = !spec.by_slot,
                 .hint = "see top_k"});
  signature.add_if(spec.weighted, {"weights", Role::Input, spec.weights_dtype, {rows, spec.top_k}});
  signature.add_if(spec.add_shared, {"shared_output", Role::Input, spec.hidden_dtype, {rows, spec.hidden_size}});
  signature.add_if(spec.gate_shared, {"shared_gate", Role::Input, spec.hidden_dtype, {rows, 1}});
  signature.add_if(spec.norm == NormStyle::None,
                   {"combined", Role::Output, spec.hidden_dtype, {rows, spec.hidden_size}});
  add_norm_arguments(signature, norm_of(spec));
  signature.add({.name = "scale", .role = Role::Factor, .dtype = DType::F32, .usual = spec.scale});
  signature.finish();
  return signature;
}

std::vector<Step> CombineDefinition::explain() const {
  std::vector<Step> steps = {
      {"sum", cat("of ", counted(spec().top_k, spec().weighted ? "weighted row" : "row"), ", found by ",
                  spec().by_slot ? "slot" : "position", ", in f32, times ", spec().scale)}};
  if (spec().add_shared)
    steps.push_back({"shared", spec().gate_shared ? "added, times the sigmoid of its gate" : "added"});
  std::ranges::copy(norm_steps(norm_of(spec())), std::back_inserter(steps));
  return steps;
}

RowWork CombineDefinition::work() const {
  return {spec().hidden_size,
          spec().hidden_dtype,
          spec().quantization.quantize,
          spec().norm != NormStyle::None,
          /*rows_read=*/spec().top_k + (spec().add_shared ? 1 : 0) + (spec().add_residual ? 1 : 0),
          /*slots=*/spec().top_k};
}

std::vector<Launch> CombineDefinition::launches(const Schedule &schedule, std::int64_t rows,
                                                const Target & /*target*/) const {
  if (rows == 0)
    return {};
  return {over_rows(work(), {.spec = of_kernels(),
                             .schedule = schedule,
                             .task = "combine",
                             .name = cat("moe_combine_h", spec().hidden_size, "_k", spec().top_k),
                             .purpose = "the sum of each token's results"})};
}

} // namespace moegen
