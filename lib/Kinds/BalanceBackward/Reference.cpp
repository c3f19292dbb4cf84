// The gradients of a router's losses in float64.
#include "Kinds/Balance/Reference.h"
#include "Check/ArgumentTensors.h"
#include "Kinds/BalanceBackward/Spec.h"
#include "Kinds/Router/ReferenceRow.h"

namespace moegen {
namespace {

EstimatedRow gradients_of(const BalanceSpec &spec, const Tensors &inputs, std::int64_t row) {
  Estimates gradients(spec.experts);
  if (is_padding(router_of(spec), inputs, row))
    return {{"logit_grads", gradients}};
  const BalanceRow one(spec, inputs, row);
  const std::int64_t sequence = sequence_of(spec, inputs.at("logits").shape.front(), row);
  const auto given = [&](int e) { return Estimate{inputs.at("prob_sum_grads").number(sequence * spec.experts + e)}; };
  Estimates products(spec.experts);
  for (int e = 0; e < spec.experts; ++e)
    products[e] = given(e) * one.probabilities[e];
  const Estimate mean = sum_of(products);
  const Expression function = spec.score == kSoftmax ? Expression() : score_function(spec.score);
  for (int e = 0; e < spec.experts; ++e) {
    if (std::abs(one.logits[e].value) > 0x1p119)
      continue;
    const Estimate slope =
        spec.score == kSoftmax ? one.softmax[e] : smooth_slope(function, one.logits[e]) * one.inverse;
    gradients[e] = slope * (given(e) - mean);
    if (spec.z_loss)
      gradients[e] =
          gradients[e] + one.softmax[e] * (one.logsumexp * Estimate{2 * inputs.at("z_sum_grads").number(sequence)});
  }
  return {{"logit_grads", gradients}};
}

} // namespace

Tensors BalanceBackwardDefinition::reference(const Tensors &inputs) const {
  return write_estimates(std::bind_front(gradients_of, spec(), std::cref(inputs)), rows_of(signature(), inputs),
                         blank_outputs(signature(), inputs));
}

Verdict BalanceBackwardDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const {
  return check_estimates(std::bind_front(gradients_of, spec(), std::cref(inputs)),
                         spread_rows(rows_of(signature(), inputs), most_rows), outputs, !is_built_in(spec().score));
}

} // namespace moegen
