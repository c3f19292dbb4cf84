#include "Kinds/Balance/Reference.h"

#include <algorithm>

#include "Check/ArgumentTensors.h"
#include "Check/Ranking.h"
#include "Kinds/Router/ReferenceRow.h"

namespace moegen {
namespace {

EstimatedRow sums_of(const BalanceSpec &spec, const Tensors &inputs, std::int64_t sequence) {
  const std::int64_t rows = inputs.at("logits").shape.front();
  const RouterSpec router = router_of(spec);
  std::vector<Estimates> columns(spec.experts);
  Estimates counts(spec.experts);
  Estimates squares;
  for (std::int64_t row = 0; row < rows; ++row) {
    if (sequence_of(spec, rows, row) != sequence || is_padding(router, inputs, row))
      continue;
    const BalanceRow one(spec, inputs, row);
    for (int e = 0; e < spec.experts; ++e)
      columns[e].push_back(one.probabilities[e]);
    squares.push_back(one.logsumexp * one.logsumexp);
    for (std::int64_t slot = row * spec.top_k; slot < (row + 1) * spec.top_k; ++slot)
      if (const std::int64_t id = inputs.at("ids").integer(slot); id >= 0 && id < spec.experts)
        ++counts[id].value;
  }
  // A warp's rows, a block's warps, a thread's parts, and a team's threads.
  const auto parts = static_cast<double>(std::max<std::int64_t>(balance_parts(spec).at(rows), 1));
  const double depth = static_cast<double>(rows) / spec.sequences / parts / kBalanceWarps + 2 + kBalanceWarps +
                       parts / kBalanceTeam + kBalanceTeam;
  Estimates sums(spec.experts);
  std::ranges::transform(columns, sums.begin(), [&](const Estimates &column) { return sum_of(column, depth); });
  EstimatedRow outputs = {{"prob_sums", sums}, {"counts", counts}};
  if (spec.z_loss)
    outputs.push_back({"z_sums", {sum_of(squares, depth)}});
  return outputs;
}

} // namespace

std::int64_t sequence_of(const BalanceSpec &spec, std::int64_t rows, std::int64_t row) {
  return spec.interleaved ? row % spec.sequences : row / ((rows + spec.sequences - 1) / spec.sequences);
}

BalanceRow::BalanceRow(const BalanceSpec &spec, const Tensors &inputs, std::int64_t row) {
  for (int e = 0; e < spec.experts; ++e)
    logits.push_back({nan_to_lowest(inputs.at("logits").number(row * spec.experts + e))});
  const double top = std::ranges::max(logits, {}, &Estimate::value).value;
  for (const Estimate x : logits)
    softmax.push_back(exp_below(x, top));
  const Estimate total = sum_of(softmax);
  for (Estimate &term : softmax)
    term = term / total;
  logsumexp = Estimate{top} + estimate(Operation::Log, total);
  if (spec.score == kSoftmax) {
    probabilities = softmax;
    return;
  }
  const Expression function = score_function(spec.score);
  for (const Estimate x : logits)
    probabilities.push_back(finite_score(function, x));
  inverse = Estimate{1} / (sum_of(probabilities) + Estimate{1e-20});
  for (Estimate &score : probabilities)
    score = score * inverse;
}

Tensors BalanceDefinition::reference(const Tensors &inputs) const {
  return write_estimates(std::bind_front(sums_of, spec(), std::cref(inputs)), spec().sequences,
                         blank_outputs(signature(), inputs));
}

// A sum takes in every row, so none can be left out.
Verdict BalanceDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t /*most_rows*/) const {
  const std::vector<std::int64_t> sequences = spread_rows(spec().sequences, spec().sequences);
  Verdict verdict = check_estimates(std::bind_front(sums_of, spec(), std::cref(inputs)), sequences, outputs,
                                    !is_built_in(spec().score));
  verdict.rows = rows_of(signature(), inputs);
  return verdict;
}

} // namespace moegen
