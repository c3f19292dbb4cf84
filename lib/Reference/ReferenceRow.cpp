#include "Reference/ReferenceRow.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "Spec/Meaning.h"
#include "Tensor/RouterTensors.h"

namespace moegen {
namespace {

constexpr double kInfinity = HUGE_VAL;
// Half of the margins within which two keys may change places.
constexpr double kScoreSlack = 2e-6;
constexpr double kKeySlack = 0x1p-23;

double nan_to_lowest(double x) { return std::isnan(x) ? -kInfinity : x; }

double largest(const std::vector<double> &values) {
  return std::accumulate(values.begin(), values.end(), -kInfinity, [](double a, double b) { return std::fmax(a, b); });
}

std::vector<int> indices(int first, int count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

std::vector<double> row_of(const Tensor &tensor, std::int64_t row, int width) {
  std::vector<double> values(width);
  for (int i = 0; i < width; ++i)
    values[i] = tensor.number(row * width + i);
  return values;
}

bool is_guarded(const RouterSpec &spec, const Tensors &inputs, std::int64_t row) {
  if (spec.guard == Guard::Count)
    return row >= inputs.at("valid_rows").integer(0);
  return spec.guard == Guard::Mask && inputs.at("is_padding").integer(row) != 0;
}

bool is_image(const RouterSpec &spec, const Tensors &inputs, std::int64_t row) {
  if (spec.vl_bias == VlBias::None)
    return false;
  const std::int64_t first = inputs.at("image_token_lo").integer(0);
  const std::int64_t token = inputs.at("token_ids").integer(row);
  return first > 0 && token >= first && token - first < kImageTokens;
}

std::vector<double> scores_of(const RouterSpec &spec, std::vector<double> values) {
  const double top = largest(values);
  for (double &value : values) {
    const double z = nan_to_lowest(value);
    if (spec.score == kSoftmax)
      value = z == top ? 1 : std::exp(z - top);
    else if (spec.score == kSigmoid)
      value = 1 / (1 + std::exp(-z));
    else
      value = std::sqrt(std::max(z, 0.0) + std::log1p(std::exp(-std::abs(z))));
  }
  if (spec.score == kSoftmax) {
    const double total = std::reduce(values.begin(), values.end());
    for (double &value : values)
      value /= total;
  }
  return values;
}

// `base` plus `bias`, which may be empty.
Ranking ranking(const std::vector<double> &base, const std::vector<double> &bias, bool exact) {
  Ranking result;
  for (std::size_t e = 0; e < base.size(); ++e) {
    const double value = nan_to_lowest(base[e] + (bias.empty() ? 0 : bias[e]));
    result.values.push_back(value);
    result.slack.push_back(exact || std::isinf(value) ? 0
                                                      : kScoreSlack * std::abs(base[e]) + kKeySlack * std::abs(value));
  }
  return result;
}

Ranking rank_groups(const RouterSpec &spec, const Ranking &members) {
  const int size = spec.experts / spec.groups;
  Ranking groups;
  for (int group = 0; group < spec.groups; ++group) {
    std::vector<int> best = members.sorted(indices(group * size, size));
    best.resize(std::min(size, group_top(spec)));
    double value = 0;
    double slack = 0;
    groups.terms.emplace_back();
    for (const int e : best) {
      groups.terms.back().push_back(members.values[e]);
      value += members.values[e];
      slack += 2 * members.slack[e];
    }
    groups.values.push_back(nan_to_lowest(value));
    groups.slack.push_back(slack);
  }
  return groups;
}

} // namespace

bool Ranking::surely_precedes(int a, int b) const {
  if (values[a] != values[b])
    return values[a] - values[b] >= slack[a] + slack[b];
  // Equal sums of other terms may round apart in f32.
  return a < b && (terms.empty() || terms[a] == terms[b] || slack[a] + slack[b] == 0 || std::isinf(values[a]));
}

std::vector<int> Ranking::sorted(std::vector<int> indices) const {
  std::ranges::sort(indices, [&](int a, int b) { return precedes(a, b); });
  return indices;
}

ReferenceRow::ReferenceRow(const RouterSpec &spec, const Tensors &inputs, std::int64_t row)
    : spec_(spec), is_padding_(is_guarded(spec, inputs, row)), logits_(row_of(inputs.at("logits"), row, spec.experts)),
      scores_(scores_of(spec, logits_)) {
  std::vector<double> bias;
  if (spec.bias != Bias::None)
    bias = row_of(inputs.at(is_image(spec, inputs, row) ? "bias_vl" : "bias"), 0, spec.experts);
  keys_ = ranking(ranks_on_logit(spec) ? logits_ : scores_, bias, ranks_on_logit(spec) && bias.empty());
  for (int e = 0; e < spec.experts; ++e)
    if (std::isnan(logits_[e]))
      keys_.values[e] = -kInfinity;
  groups_ = drops_groups(spec) ? rank_groups(spec, groups_sum_scores(spec) ? ranking(scores_, {}, false) : keys_)
                               : Ranking{std::vector(spec.groups, 0.0), std::vector(spec.groups, 0.0)};
}

std::vector<int> ReferenceRow::select() const {
  const int size = spec_.experts / spec_.groups;
  const std::vector<int> order = groups_.sorted(indices(0, spec_.groups));
  std::vector<int> candidates;
  for (int rank = 0; rank < groups_kept(spec_); ++rank)
    for (const int e : indices(order[rank] * size, size))
      candidates.push_back(e);
  candidates = keys_.sorted(candidates);
  candidates.resize(spec_.top_k);
  return candidates;
}

std::vector<double> ReferenceRow::weigh(const std::vector<int> &ids) const {
  std::vector<double> weights;
  weights.reserve(ids.size());
  for (const int id : ids)
    weights.push_back(std::min(scores_[id], 0x1p100));
  const double divisor = spec_.renormalize ? std::reduce(weights.begin(), weights.end()) + spec_.epsilon : 1;
  const double limit = largest_value(spec_.weights_dtype);
  for (double &weight : weights)
    weight = std::clamp(weight / (divisor == 0 ? 1 : divisor) * spec_.scale, -limit, limit);
  return weights;
}

bool ReferenceRow::promises_weights(const std::vector<int> &ids) const {
  const double top = largest(logits_);
  const double lowest = (spec_.score == kSoftmax ? top : 0) - 80;
  return std::isfinite(top) &&
         std::ranges::none_of(ids, [&](int id) { return std::isfinite(logits_[id]) && logits_[id] < lowest; });
}

Tensors route_in_float64(const RouterSpec &spec, const Tensors &inputs) {
  Tensors outputs = blank_outputs(spec, inputs);
  for (std::int64_t row = 0; row < rows_of(inputs); ++row) {
    const ReferenceRow reference(spec, inputs, row);
    const std::vector<int> ids = reference.select();
    const std::vector<double> weights = reference.weigh(ids);
    for (int column = 0; column < spec.top_k; ++column) {
      outputs["ids"].set(row * spec.top_k + column, reference.is_padding() ? spec.padding_id : ids[column]);
      outputs["weights"].set(row * spec.top_k + column, reference.is_padding() ? 0 : weights[column]);
    }
  }
  return outputs;
}

} // namespace moegen
