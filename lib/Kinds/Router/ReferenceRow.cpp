#include "Kinds/Router/ReferenceRow.h"

#include <algorithm>
#include <cfloat>
#include <numeric>
#include <span>

#include "Kinds/Router/Meaning.h"
#include "Kinds/Router/Philox.h"

namespace moegen {
namespace {

// Half of the margins within which two keys may change places.
constexpr double kScoreSlack = 2e-6;
constexpr double kKeySlack = 0x1p-23;
constexpr double kLargestScore = 0x1p119;
// What a weight may lose, before scaling, when its score is too small for f32.
constexpr double kUnderflowError = 1e-9;

double largest(const std::vector<double> &values) {
  return std::accumulate(values.begin(), values.end(), -HUGE_VAL, [](double a, double b) { return std::fmax(a, b); });
}

std::vector<double> row_of(const Tensor &tensor, std::int64_t row, int width) {
  std::vector<double> values(width);
  for (int i = 0; i < width; ++i)
    values[i] = tensor.number(row * width + i);
  return values;
}

bool is_image(const RouterSpec &spec, const Tensors &inputs, std::int64_t row) {
  if (spec.vl_bias == VlBias::None || !runs_top_k(spec))
    return false;
  if (spec.vl_bias == VlBias::Mask)
    return inputs.at("image_mask").integer(row) != 0;
  const std::int64_t first = inputs.at("image_token_lo").integer(0);
  const std::int64_t token = inputs.at("token_ids").integer(row);
  return first > 0 && token >= first && token - first < kImageTokens;
}

SampleMode mode_of(const RouterSpec &spec, const Tensors &inputs) {
  if (spec.select != Select::Sample)
    return SampleMode::TopK;
  const auto mode = static_cast<SampleMode>(inputs.contains("sample_mode") ? inputs.at("sample_mode").integer(0) : 1);
  return mode == SampleMode::TopK || mode == SampleMode::RoundRobin ? mode : SampleMode::Draw;
}

// A step whose result is past f32's range overflows, as it must on the device.
double in_f32_range(double x) { return std::abs(x) > FLT_MAX ? static_cast<float>(x) : x; }

std::vector<double> logits_of(const RouterSpec &spec, const Tensors &inputs, std::int64_t row) {
  std::vector<double> logits = row_of(inputs.at("logits"), row, spec.experts);
  for (int e = 0; transforms_logits(spec) && e < spec.experts; ++e) {
    const double biased = in_f32_range(logits[e] + (spec.logit_bias ? inputs.at("logit_bias").number(e) : 0));
    const double z = in_f32_range(biased * spec.logit_scale);
    logits[e] = spec.softcap == 0 ? z : spec.softcap * std::tanh(z / spec.softcap);
  }
  return logits;
}

std::vector<Estimate> softmax(const std::vector<double> &logits, bool rounded) {
  const double top = largest(logits);
  std::vector<Estimate> scores;
  double total = 0;
  for (const double z : logits)
    total += scores.emplace_back(Estimate{nan_to_lowest(z) == top ? 1 : std::exp(nan_to_lowest(z) - top)}).value;
  // Past this size, the rounding of a computed z to f32 alone is more than the promised accuracy.
  constexpr double kLargestAccurate = 100;
  const double error = rounded && std::isfinite(top) && std::abs(top) > kLargestAccurate ? 0x1p-22 * std::abs(top) : 0;
  for (Estimate &score : scores)
    score = {score.value / total, score.value / total * error};
  return scores;
}

// The built-in scores are held to the promised margins, and so get no error of their own.
std::vector<Estimate> scores_of(const RouterSpec &spec, const std::vector<double> &logits) {
  if (spec.score == kSoftmax)
    return softmax(logits, transforms_logits(spec));
  const Expression function = score_function(spec.score);
  std::vector<Estimate> scores;
  for (const double z : logits) {
    const double z_error = transforms_logits(spec) && std::isfinite(z) ? 0x1p-21 * std::abs(z) + FLT_MIN : 0;
    const Estimate score = evaluate(function, {nan_to_lowest(z), z_error});
    scores.push_back(is_built_in(spec.score) ? Estimate{score.value} : score);
  }
  return scores;
}

std::vector<int> ids_in(const RouterSpec &spec, const Tensor &matrix, std::int64_t row) {
  std::vector<int> ids;
  for (int column = 0; column < spec.top_k; ++column) {
    const std::int64_t id = matrix.integer(row * spec.top_k + column);
    ids.push_back(id >= 0 && id < spec.experts ? static_cast<int>(id) : -1);
  }
  return ids;
}

std::vector<int> dealt_ids(const RouterSpec &spec, const Tensors &inputs, std::int64_t row) {
  const std::uint32_t fraction = static_cast<std::uint32_t>(inputs.at("deck_turn").integer(0)) * 0x9e3779b9U;
  const std::int64_t cut = std::int64_t{fraction} * deck_rows(spec) >> 32;
  std::vector<int> ids = ids_in(spec, inputs.at("deck"), (cut + row) % deck_rows(spec));
  std::ranges::replace(ids, -1, spec.experts - 1);
  return ids;
}

std::optional<std::vector<int>> fixed_ids(const RouterSpec &spec, const Tensors &inputs, std::int64_t row) {
  if (spec.deck && inputs.at("deck_turn").integer(0) >= 0)
    return dealt_ids(spec, inputs, row);
  if (spec.select == Select::Given)
    return ids_in(spec, inputs.at("given_ids"), row);
  if (spec.select == Select::Replay && (!inputs.contains("replay_mask") || inputs.at("replay_mask").integer(row) != 0))
    return ids_in(spec, inputs.at("replay_ids"), row);
  if (spec.select == Select::Table && !is_image(spec, inputs, row))
    return ids_in(spec, inputs.at("table"), is_padding(spec, inputs, row) ? 0 : inputs.at("token_ids").integer(row));
  if (mode_of(spec, inputs) != SampleMode::RoundRobin)
    return std::nullopt;
  const std::int64_t first = inputs.at("seed").integer(1) % spec.experts + spec.experts + row * spec.top_k;
  std::vector<int> ids(spec.top_k);
  for (int column = 0; column < spec.top_k; ++column)
    ids[column] = static_cast<int>((first + column) % spec.experts);
  return ids;
}

// The logarithm of each expert's probability over an exponential waiting time.
Ranking draw(const RouterSpec &spec, const Tensors &inputs, std::int64_t row) {
  const auto word = [&](int index, int shift) {
    return static_cast<std::uint32_t>(inputs.at("seed").integer(index) >> shift);
  };
  Ranking keys;
  for (int e = 0; e < spec.experts; ++e) {
    const std::uint32_t random =
        philox({static_cast<std::uint32_t>(e / 4), static_cast<std::uint32_t>(row), word(1, 0), word(1, 32)},
               {word(0, 0), word(0, 32)})[e % 4];
    const double wait = -std::log2(((random >> 9) + 0.5) * 0x1p-23);
    const double key = nan_to_lowest(std::log2(inputs.at("distribution").number(e) / wait));
    keys.values.push_back(key);
    keys.slack.push_back(std::isinf(key) ? 0 : 0x1p-20 * (1 / wait + std::abs(key) + 32));
  }
  return keys;
}

} // namespace

bool is_padding(const RouterSpec &spec, const Tensors &inputs, std::int64_t row) {
  if ((spec.guard == Guard::Count && row >= inputs.at("valid_rows").integer(0)) ||
      (spec.guard == Guard::Mask && inputs.at("is_padding").integer(row) != 0))
    return true;
  if (spec.select != Select::Table || is_image(spec, inputs, row))
    return false;
  const std::int64_t token = inputs.at("token_ids").integer(row);
  return token < 0 || token >= inputs.at("table").shape.front();
}

ReferenceRow::ReferenceRow(const RouterSpec &spec, const Tensors &inputs, std::int64_t row)
    : spec_(spec), logits_(logits_of(spec, inputs, row)), largest_logit_(largest(logits_)),
      scores_(scores_of(spec, logits_)),
      expert_scales_(spec.expert_scale ? row_of(inputs.at("expert_scale"), 0, spec.experts)
                                       : std::vector(spec.experts, 1.0)),
      fixed_ids_(fixed_ids(spec, inputs, row)) {
  if (fixed_ids_)
    return;
  if (mode_of(spec, inputs) == SampleMode::Draw)
    keys_ = draw(spec, inputs, row);
  else
    rank(inputs, row);
}

Ranking ReferenceRow::ranking(bool on_logit, const std::vector<double> &bias) const {
  const bool exact = on_logit && bias.empty() && !transforms_logits(spec_);
  Ranking result;
  for (int e = 0; e < spec_.experts; ++e) {
    const Estimate base = on_logit ? Estimate{logits_[e]} : scores_[e];
    const double value = nan_to_lowest(base.value + (bias.empty() ? 0 : bias[e]));
    const double margin = kScoreSlack * std::abs(base.value) + kKeySlack * std::abs(value) + FLT_MIN;
    result.values.push_back(value);
    result.slack.push_back(base.error + (exact || std::isinf(value) ? 0 : margin));
    if (!is_built_in(spec_.score) || (on_logit && !bias.empty()))
      result.terms.push_back({logits_[e]});
  }
  return result;
}

void ReferenceRow::rank(const Tensors &inputs, std::int64_t row) {
  std::vector<double> bias;
  if (spec_.bias != Bias::None)
    bias = row_of(inputs.at(is_image(spec_, inputs, row) ? "bias_vl" : "bias"), 0, spec_.experts);
  keys_ = ranking(ranks_on_logit(spec_), bias);
  for (int e = 0; e < spec_.experts; ++e) {
    if (std::isnan(logits_[e])) {
      keys_.values[e] = -HUGE_VAL;
      keys_.slack[e] = 0;
    }
  }
  if (drops_groups(spec_)) {
    groups_ = (groups_sum_scores(spec_) ? ranking(false, {}) : keys_).grouped(spec_.groups, group_top(spec_));
    groups_kept_ = moegen::groups_kept(spec_);
  }
  if (zeroes_groups(spec_))
    zero_dropped_groups();
}

// Every expert is then a candidate. If f32 may keep a group or drop it, its experts' keys may be their own or 0.
void ReferenceRow::zero_dropped_groups() {
  const int size = spec_.experts / spec_.groups;
  const std::vector<int> order = groups_.sorted(indices(0, spec_.groups));
  keys_.terms.resize(spec_.experts);
  for (int rank = 0; rank < spec_.groups; ++rank) {
    const bool kept = rank < groups_kept_;
    const auto others = kept ? std::span(order).subspan(groups_kept_) : std::span(order).first(groups_kept_);
    const bool sure = std::ranges::all_of(others, [&](int other) {
      return kept ? groups_.surely_precedes(order[rank], other) : groups_.surely_precedes(other, order[rank]);
    });
    for (const int e : indices(order[rank] * size, size)) {
      if (!kept || !sure) { // and so its key has other terms than any that it equals
        keys_.slack[e] = sure ? 0 : keys_.slack[e] + std::abs(keys_.values[e]);
        keys_.terms[e] = {0, static_cast<double>(e)};
      }
      if (!kept)
        keys_.values[e] = 0;
    }
  }
  groups_ = Ranking::level(1);
  groups_kept_ = 1;
}

std::vector<int> ReferenceRow::candidates() const {
  const auto count = static_cast<int>(groups_.values.size());
  const int size = spec_.experts / count;
  const std::vector<int> order = groups_.sorted(indices(0, count));
  std::vector<int> members;
  for (int rank = 0; rank < groups_kept_; ++rank)
    for (const int e : indices(order[rank] * size, size))
      members.push_back(e);
  return keys_.sorted(members);
}

std::vector<int> ReferenceRow::select() const {
  std::vector<int> ids = fixed_ids_ ? *fixed_ids_ : candidates();
  ids.resize(spec_.top_k);
  return ids;
}

// Far enough down, a built-in score is exp(slope * z), up to a factor that is the same for the whole row.
std::optional<double> ReferenceRow::lift(const std::vector<int> &ids) const {
  double best = -HUGE_VAL;
  double best_score = 0;
  for (const int id : ids) {
    if (id >= 0 && logits_[id] > best) {
      best = logits_[id];
      best_score = scores_[id].value;
    }
  }
  const bool vanishes = is_built_in(spec_.score) && std::isfinite(best) && best_score < 1e-100;
  return vanishes && spec_.renormalize && spec_.epsilon == 0 ? std::optional(best) : std::nullopt;
}

Estimate ReferenceRow::winners_score(int id, std::optional<double> lift) const {
  if (id < 0)
    return {};
  const double z = nan_to_lowest(logits_[id]);
  Estimate score = scores_[id];
  if (lift)
    score = {std::exp((z - *lift) * (spec_.score == kSqrtSoftplus ? 0.5 : 1))};
  // A computed z is rounded to f32, which shows in the tail as it does far up a softmax.
  if (is_built_in(spec_.score) && transforms_logits(spec_) && is_very_low(id))
    score.error += score.value * 0x1p-22 * std::abs(z);
  score.value = std::isnan(score.value) ? 0 : std::clamp(score.value, -kLargestScore, kLargestScore);
  return score;
}

std::vector<Estimate> ReferenceRow::weigh(const std::vector<int> &ids) const {
  const std::optional<double> lifted_by = lift(ids);
  std::vector<Estimate> weights;
  Estimate sum = {spec_.epsilon};
  for (const int id : ids) {
    weights.push_back(winners_score(id, lifted_by));
    sum = {sum.value + weights.back().value, sum.error + weights.back().error};
  }
  const Estimate divisor = spec_.renormalize ? sum : Estimate{1};
  const bool promised = promises_weights(ids) && 2 * divisor.error <= std::abs(divisor.value);
  for (std::size_t column = 0; column < ids.size(); ++column) {
    const int id = ids[column];
    const double size = divisor.value == 0 ? 1 : divisor.value;
    const double scale = spec_.scale * (id < 0 ? 1 : expert_scales_[id]);
    const double factor = scale / size;
    const auto [value, error] = weights[column];
    const double underflow = id >= 0 && is_very_low(id) ? kUnderflowError * std::abs(scale) : 0;
    weights[column] = {std::isnan(value * factor) ? 0 : value * factor,
                       promised && std::isfinite(factor)
                           ? 2 * std::abs(factor) * (error + std::abs(value / size) * divisor.error) + underflow
                           : HUGE_VAL};
  }
  return weights;
}

bool ReferenceRow::is_very_low(int id) const {
  return std::isfinite(logits_[id]) && logits_[id] < (spec_.score == kSoftmax ? largest_logit_ : 0) - 80;
}

bool ReferenceRow::promises_weights(const std::vector<int> &ids) const {
  const bool tiny_epsilon = spec_.renormalize && spec_.epsilon > 0 && spec_.epsilon < 1e-28;
  const bool covers_tail = is_built_in(spec_.score) && !(spec_.score == kSoftmax && tiny_epsilon);
  return std::isfinite(largest_logit_) && std::ranges::none_of(ids, [&](int id) {
           return id >= 0 && (std::isinf(scores_[id].error) || (is_very_low(id) && !covers_tail));
         });
}

} // namespace moegen
