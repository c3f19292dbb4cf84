#include "Reference/Check.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "Reference/ReferenceRow.h"
#include "Spec/Meaning.h"
#include "Support/Text.h"
#include "Tensor/RouterTensors.h"

namespace moegen {
namespace {

struct Tolerance {
  double relative;
  double absolute;
};

// The promise for f32, plus half a step of a narrower type.
Tolerance tolerance_of(DType dtype) {
  constexpr Tolerance kF32 = {2e-5, 1e-30};
  if (dtype == DType::F16)
    return {kF32.relative + 0x1p-11, 0x1p-25};
  return {kF32.relative + (dtype == DType::BF16 ? 0x1p-8 : 0), kF32.absolute};
}

// The groups that `ids` came from and all that surely rank above one of them, or above too many to be left out.
std::vector<bool> groups_in_play(const RouterSpec &spec, const Ranking &groups, const std::vector<int> &ids) {
  std::vector<bool> kept(spec.groups, !drops_groups(spec));
  for (int group = 0; drops_groups(spec) && group < spec.groups; ++group) {
    int beaten = 0;
    for (int other = 0; other < spec.groups; ++other)
      beaten += groups.surely_precedes(group, other) ? 1 : 0;
    kept[group] = beaten >= spec.groups - groups_kept(spec) || std::ranges::any_of(ids, [&](int id) {
                    const int used = id / (spec.experts / spec.groups);
                    return used == group || groups.surely_precedes(group, used);
                  });
  }
  return kept;
}

// Whether f32 arithmetic within the promised margins could have chosen `ids`, in this order.
bool is_near_tie(const RouterSpec &spec, const ReferenceRow &reference, const std::vector<int> &ids) {
  if (std::ranges::any_of(ids, [&](int id) { return id < 0 || id >= spec.experts; }))
    return false;
  const std::vector<bool> kept = groups_in_play(spec, reference.groups(), ids);
  if (std::ranges::count(kept, true) > groups_kept(spec))
    return false;
  std::vector<bool> taken(spec.experts);
  for (const int id : ids) {
    if (taken[id])
      return false;
    taken[id] = true;
    for (int rival = 0; rival < spec.experts; ++rival)
      if (!taken[rival] && kept[rival / (spec.experts / spec.groups)] && reference.keys().surely_precedes(rival, id))
        return false;
  }
  return true;
}

std::optional<std::string> check_weights(const RouterSpec &spec, const ReferenceRow &reference,
                                         const std::vector<int> &ids, const std::vector<double> &weights,
                                         Verdict &verdict) {
  const std::vector<double> wanted = reference.weigh(ids);
  const Tolerance tolerance = tolerance_of(spec.weights_dtype);
  const bool promised = reference.promises_weights(ids);
  for (std::size_t column = 0; column < ids.size(); ++column) {
    const double excess = std::max(std::abs(weights[column] - wanted[column]) - tolerance.absolute, 0.0);
    const double error = promised && excess > 0 ? excess / std::abs(wanted[column]) : 0;
    if (!std::isfinite(weights[column]) || error > tolerance.relative)
      return cat(std::setprecision(9), "weight ", column, " is ", weights[column], ", expected ", wanted[column]);
    verdict.weight_error = std::max(verdict.weight_error, error);
  }
  return std::nullopt;
}

std::optional<std::string> check_row(const RouterSpec &spec, const Tensors &inputs, const Tensors &outputs,
                                     std::int64_t row, Verdict &verdict) {
  std::vector<int> ids;
  std::vector<double> weights;
  for (std::int64_t i = row * spec.top_k; i < (row + 1) * spec.top_k; ++i) {
    ids.push_back(static_cast<int>(std::clamp<std::int64_t>(outputs.at("ids").integer(i), INT32_MIN, INT32_MAX)));
    weights.push_back(outputs.at("weights").number(i));
  }

  const ReferenceRow reference(spec, inputs, row);
  if (reference.is_padding()) {
    if (ids == std::vector(spec.top_k, spec.padding_id) && weights == std::vector(spec.top_k, 0.0))
      return std::nullopt;
    return cat("a padding row has ids [", join(ids, ", "), "] and weights [", join(weights, ", "), ']');
  }
  if (const std::vector<int> wanted = reference.select(); ids != wanted) {
    if (!is_near_tie(spec, reference, ids))
      return cat("ids are [", join(ids, ", "), "], expected [", join(wanted, ", "), ']');
    ++verdict.near_ties;
  }
  return check_weights(spec, reference, ids, weights, verdict);
}

} // namespace

Verdict check_outputs(const RouterSpec &spec, const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) {
  const std::int64_t rows = rows_of(inputs);
  const std::int64_t count = std::min(rows, most_rows);
  Verdict verdict;
  for (; verdict.rows < count && !verdict.fault; ++verdict.rows) {
    const std::int64_t row = verdict.rows * (rows - 1) / std::max<std::int64_t>(count - 1, 1);
    if (const auto fault = check_row(spec, inputs, outputs, row, verdict))
      verdict.fault = cat("row ", row, ": ", *fault);
  }
  return verdict;
}

} // namespace moegen
