#include "Kinds/Norm/Build.h"

namespace moegen {

using mlir::Value;
using moe::reads;

NormBuilder::NormBuilder(moe::KernelBuilder &kernel, const NormSpec &spec, Value place, int parts)
    : kernel_(kernel), spec_(spec), place_(place) {
  if (spec.norm != NormStyle::None && parts > 1)
    mail_ = kernel.call({"stream/norm_in_cluster.cuh", "expect_segments", "Get ready for the other blocks' sums."}, {},
                        {.result = "mail", .early = true});
  if (spec.add_residual)
    residual_ = find_share(kernel, place, "residual");
}

void NormBuilder::load() {
  if (residual_)
    residual_ = load_share(kernel_, place_, residual_, "old_residual");
  if (spec_.norm != NormStyle::None)
    weights_ = kernel_.call({"stream/norm.cuh", "load_norm_weights"}, {place_, reads(kernel_.argument("norm_weights"))},
                            {.result = "gains", .early = spec_.constant_tables});
  quantizer_.emplace(kernel_, quantized_matrix(spec_), kernel_.argument("rows"));
}

Value NormBuilder::add_residual(Value hidden) {
  if (!residual_)
    return hidden;
  sums_ = kernel_.call({"stream/norm.cuh", "add_residual", "Add the residual."}, {hidden, residual_},
                       {.result = "with_residual"});
  return round_row(kernel_, sums_, "rounded_sums");
}

Value NormBuilder::normalize(Value hidden) {
  const Value rounded = add_residual(hidden);
  if (residual_)
    store_share(kernel_, place_, rounded, "new_residual");
  const Value values = residual_ && spec_.norm != NormStyle::Transformers
                           ? sums_
                           : kernel_.call({"stream/row.cuh", "widen_row"}, {rounded}, {.result = "values"});
  const Value squares =
      mail_ ? kernel_.call({"stream/norm_in_cluster.cuh", "sum_squares_in_cluster", "Sum the row's squares."},
                           {place_, values, moe::updates(mail_)}, {.result = "squares"})
            : kernel_.call({"stream/norm.cuh", "sum_squares", "Sum the row's squares."}, {place_, values},
                           {.result = "squares"});
  inverse_ = kernel_.call({"stream/norm.cuh", "inverse_rms"}, {squares, kernel_.argument("norm_epsilon")},
                          {.result = "inverse"});
  const Value normed = kernel_.call(
      {"stream/norm.cuh", "normalize", "Normalise, and multiply by the weights."}, {values, inverse_, weights_},
      {.result = "results",
       .constants = {{"RoundsFirst", rounds_before_weight(spec_)}, {"Offset", spec_.norm_offset}}});
  store_share(kernel_, place_, normed, "normed");
  if (quantized_matrix(spec_).is_quantized())
    quantizer_.value().store(place_, normed);
  return normed;
}

void NormDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  build_over_rows(kernel, work(), launch, [&](Value place) {
    NormBuilder norm(kernel, spec(), place, launch.cluster_blocks);
    const Value share = find_share(kernel, place, "hidden");
    kernel.wait();
    const Value hidden = load_share(kernel, place, share, "states");
    norm.load();
    norm.normalize(hidden);
  });
}

} // namespace moegen
