#include "Kinds/Dispatch/Spec.h"

#include "Kinds/Rows/Fields.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

// With this many, the padders' blocks still fit a grid.
constexpr std::int64_t kMostSortedRows = 1 << 26;

} // namespace

const Kind &dispatch_kind() {
  static const Kind kind = {
      .name = "dispatch",
      .fields = with_quantization<DispatchSpec>(
          {required(field<&DispatchSpec::hidden_size>("hidden_size")), required(field<&DispatchSpec::top_k>("top_k")),
           field<&DispatchSpec::hidden_dtype>("hidden_dtype"), field<&DispatchSpec::padding>("padding"),
           field<&DispatchSpec::experts>("experts"),
           field<&DispatchSpec::zero_padding>("zero_padding",
                                              "What a dispatch zeroes of the padding: rows (default), scales or none"),
           field<&DispatchSpec::pdl>("pdl")}),
      .blank = DispatchSpec(),
      .dtype_field = "hidden_dtype"};
  return kind;
}

std::shared_ptr<const Definition> define(const DispatchSpec &spec) {
  return std::make_shared<DispatchDefinition>(spec);
}

const Kind &DispatchDefinition::kind() const { return dispatch_kind(); }

void DispatchDefinition::validate() const {
  check_row_width("hidden_size", spec().hidden_size);
  check_range("top_k", spec().top_k, 1, kMostSlotsOfRow);
  check_float("hidden_dtype", spec().hidden_dtype);
  check_padding(spec().padding, spec().experts);
  check_known("zero_padding", spec().zero_padding);
  check_quantization(spec().quantization, "hidden_size", spec().hidden_size);
  if (spec().zero_padding == ZeroPadding::Scales && matrix().scale_count() == 0)
    refuse("zero_padding can be scales only if quantize is group or row");
}

Spec DispatchDefinition::of_kernels() const {
  DispatchSpec plain = spec();
  if (plain.padding == Padding::None)
    plain.zero_padding = DispatchSpec().zero_padding;
  return plain;
}

ResultMatrix DispatchDefinition::matrix() const {
  return {"dispatched", spec().hidden_size, spec().hidden_dtype, spec().quantization, spec().experts};
}

bool DispatchDefinition::zeroes_rows() const {
  return spec().padding != Padding::None && spec().zero_padding == ZeroPadding::Rows;
}

bool DispatchDefinition::zeroes_scales() const {
  return spec().padding != Padding::None && spec().zero_padding != ZeroPadding::None && matrix().scale_count() > 0;
}

int DispatchDefinition::padders(const RowSchedule &schedule) const {
  if (zeroes_rows())
    return schedule.parts(spec().hidden_size);
  return zeroes_scales() ? 1 : 0;
}

Signature DispatchDefinition::signature() const {
  const DispatchSpec &spec = this->spec();
  const Extent rows = Extent::rows();
  const Extent sorted_rows = Extent::size("sorted_rows");
  const bool is_packed = spec.padding == Padding::None;
  Signature signature(kMostTokens);
  signature.add(hidden_argument(spec.hidden_dtype, spec.hidden_size));
  signature.add({"positions", Role::Input, DType::I32, {rows, spec.top_k}});
  signature.add({.name = sorted_rows.name(),
                 .role = spec.padding == Padding::Indexed ? Role::Size : Role::Number,
                 .is_optional = is_packed,
                 .least = is_packed ? rows * spec.top_k : min(rows, 1),
                 .most = is_packed ? kMostRows : kMostSortedRows});
  add_padding_arguments(signature, spec.padding, spec.experts, sorted_rows);
  signature.add({matrix().name, Role::Output, matrix().stored_dtype(), {sorted_rows, spec.hidden_size}});
  add_scale_arguments(signature, matrix(), sorted_rows);
  signature.finish();
  return signature;
}

std::vector<Step> DispatchDefinition::explain() const {
  std::vector<Step> steps;
  add_quantization_step(steps, spec().quantization);
  steps.push_back(
      {"copy", cat("each row of ", spec().hidden_size, " states to its ", counted(spec().top_k, "position"))});
  if (zeroes_rows() || zeroes_scales())
    steps.push_back(
        {"zero", cat("the ", name_of(spec().zero_padding), " of the ", name_of(spec().padding), " padding")});
  return steps;
}

RowWork DispatchDefinition::work() const {
  return {.width = spec().hidden_size,
          .dtype = spec().hidden_dtype,
          .quantize = spec().quantization.quantize,
          .slots = spec().top_k};
}

std::vector<Launch> DispatchDefinition::launches(const Schedule &schedule, std::int64_t rows,
                                                 const Target & /*target*/) const {
  if (rows == 0)
    return {};
  Launch launch = over_rows(work(), {.spec = of_kernels(),
                                     .schedule = schedule,
                                     .task = "dispatch",
                                     .name = cat("moe_dispatch_h", spec().hidden_size, "_k", spec().top_k),
                                     .purpose = "each token's row, copied to its experts' places"});
  if (const int count = padders(schedule.get<RowSchedule>().value()); count > 0)
    launch.blocks = launch.blocks + ceil_div(Extent::size("sorted_rows"), kWarpSize) * count;
  return {launch};
}

} // namespace moegen
