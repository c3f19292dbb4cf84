#include "Distributions/NearestLoad.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "Kinds/Router/Meaning.h"

namespace moegen {
namespace {

using Reals = std::vector<double>;

double sum_of(std::span<const double> values) { return std::accumulate(values.begin(), values.end(), 0.0); }

// Multiplies the weights by the one factor that makes them add up to `total` within their bounds.
Reals scaled_to(double total, const Reals &weights, const Reals &least, const Reals &most) {
  constexpr double kFarBelowAnyShare = 1e-100;
  Reals scaled(weights.size());
  const auto scale_by = [&](double exponent) {
    const double factor = std::exp(exponent);
    for (std::size_t i = 0; i < weights.size(); ++i)
      scaled[i] = std::min(std::max(factor * std::max(weights[i], kFarBelowAnyShare), least[i]), most[i]);
    return sum_of(scaled);
  };
  double low = -50;
  double high = 300;
  for (int halvings = 0; halvings < 60; ++halvings) {
    const double middle = (low + high) / 2;
    (scale_by(middle) < total * (1 - 1e-12) ? low : high) = middle;
  }
  scale_by(high);
  return scaled;
}

// Rounding the running sum keeps the total, and that of any run of neighbours to within 1.
std::vector<int> rounded(const Reals &values, const Reals &most) {
  std::vector<int> whole;
  double owed = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    owed += values[i];
    whole.push_back(static_cast<int>(std::clamp(std::round(owed), 0.0, most[i])));
    owed -= whole.back();
  }
  return whole;
}

std::span<const double> members_of(const DeckShape &shape, const Reals &slots, int group) {
  return std::span(slots).subspan(std::size_t{1} * group * shape.group_size(), shape.group_size());
}

// The fewest rows in which each group has room for its busiest expert, and for all of them.
Reals rows_needed(const DeckShape &shape, const Reals &slots) {
  Reals needs(shape.groups);
  for (int group = 0; group < shape.groups; ++group) {
    const auto members = members_of(shape, slots, group);
    needs[group] = std::max(std::ranges::max(members), sum_of(members) / std::min(shape.group_size(), shape.top_k));
  }
  return needs;
}

// A group is kept in proportion to its load, but at least as often as it needs. Where rows are short, the slots that
// were asked for go before those that others could not take.
Reals rows_of_groups(const DeckShape &shape, const Reals &shares) {
  const Reals all_rows(shape.experts, shape.rows);
  const Reals slots = scaled_to(shape.slots(), shares, Reals(shape.experts), all_rows);
  Reals asked(shape.experts);
  for (int expert = 0; expert < shape.experts; ++expert)
    asked[expert] = std::min(slots[expert], shares[expert] * shape.slots());
  Reals loads(shape.groups);
  for (int group = 0; group < shape.groups; ++group)
    loads[group] = sum_of(members_of(shape, slots, group));
  const double total = static_cast<double>(shape.rows) * shape.groups_kept;
  for (const Reals &needs : {rows_needed(shape, slots), rows_needed(shape, asked)})
    if (sum_of(needs) <= total)
      return scaled_to(total, loads, needs, all_rows);
  return scaled_to(total, rows_needed(shape, asked), Reals(shape.groups), all_rows);
}

} // namespace

DeckShape::DeckShape(const RouterSpec &spec)
    : experts(spec.experts), top_k(spec.top_k), groups(moegen::groups_kept(spec) < spec.groups ? spec.groups : 1),
      groups_kept(groups == 1 ? 1 : moegen::groups_kept(spec)), rows(deck_rows(spec)) {}

Quotas nearest_quotas(const DeckShape &shape, std::span<const float> shares) {
  const Reals weights(shares.begin(), shares.end());
  const Reals none(shape.experts);
  Reals most(shape.experts, shape.rows);
  Quotas quotas;
  quotas.groups = rounded(rows_of_groups(shape, weights), most);
  for (int expert = 0; expert < shape.experts; ++expert)
    most[expert] = quotas.groups[expert / shape.group_size()];
  quotas.experts = rounded(scaled_to(shape.slots(), weights, none, most), most);
  return quotas;
}

} // namespace moegen
