// What follows from a spec's fields.
#pragma once

#include <algorithm>
#include <string_view>

#include "Kernel/Expression.h"
#include "Kernel/Limits.h"
#include "Tensor/DType.h"
#include "moegen/spec.h"

namespace moegen {

template <> inline constexpr std::array kNames<Bias> = {"none", "score", "logit"};
template <> inline constexpr std::array kNames<VlBias> = {"none", "token_range", "mask"};
template <> inline constexpr std::array kNames<Select> = {"top_k", "table", "given", "sample", "replay"};
template <> inline constexpr std::array kNames<Remap> = {"none", "static", "replicas"};
template <> inline constexpr std::array kNames<Guard> = {"none", "count", "mask"};
template <> inline constexpr std::array kNames<Drop> = {"none", "position", "weight", "top_score"};

// NOLINTNEXTLINE(performance-enum-size): kernels read it as an i32.
enum class SampleMode : std::int32_t { TopK = 0, Draw = 1, RoundRobin = 2 };

// How many token ids, from `image_token_lo` on, stand for images.
inline constexpr int kImageTokens = 5;
// In dense_logits: what the experts that were not chosen get, and the least that the others do. Every dtype has both.
inline constexpr float kUnchosenLogit = -32768;
inline constexpr float kLowestChosenLogit = -8192;

inline constexpr std::string_view kSoftmax = "softmax";
inline constexpr std::string_view kSigmoid = "sigmoid";
inline constexpr std::string_view kSqrtSoftplus = "sqrtsoftplus";

inline bool is_built_in(std::string_view score) {
  return score == kSoftmax || score == kSigmoid || score == kSqrtSoftplus;
}

// For any score but softmax.
inline Expression score_function(std::string_view score) {
  if (score == kSigmoid)
    return parse_expression("sigmoid(x)");
  return parse_expression(score == kSqrtSoftplus ? "sqrt(softplus(x))" : score);
}

inline int groups_kept(const RouterSpec &spec) { return spec.groups_kept.value_or(spec.groups); }
inline int group_top(const RouterSpec &spec) { return spec.group_top.value_or(spec.bias == Bias::None ? 1 : 2); }
inline int shared_id(const RouterSpec &spec) { return spec.shared_id.value_or(spec.experts); }
inline int output_columns(const RouterSpec &spec) { return spec.top_k + spec.shared_experts; }

// The width of a row of logits. At most one of these fields widens it.
inline int logit_columns(const RouterSpec &spec) {
  return spec.experts * (spec.class_logits ? spec.row_classes : spec.logit_parts) +
         (spec.shared_logits ? spec.shared_experts : 0);
}

// Under z = -20, a built-in score is exp(tail_slope * z) to f32's precision.
inline double tail_slope(std::string_view score) { return score == kSqrtSoftplus ? 0.5 : 1; }

// A multiple of the experts, so that a deck can be exactly even, with at least 256 slots for each and 4096 rows.
inline int deck_rows(const RouterSpec &spec) {
  return spec.experts * std::max(ceil_div(256, spec.top_k), ceil_div(4096, spec.experts));
}

// A table's image rows do, and sampling can be switched to it.
inline bool runs_top_k(const RouterSpec &spec) {
  return spec.select != Select::Given && (spec.select != Select::Table || spec.vl_bias != VlBias::None);
}

inline bool drops_groups(const RouterSpec &spec) { return runs_top_k(spec) && groups_kept(spec) < spec.groups; }

inline bool zeroes_groups(const RouterSpec &spec) { return spec.zero_dropped_groups && drops_groups(spec); }

inline bool fills_quotas(const RouterSpec &spec) { return spec.group_quota && runs_top_k(spec); }

// Whether the spec has a cut, which given and replayed ids are spared.
inline bool has_cut(const RouterSpec &spec) { return spec.threshold != 0 || spec.top_p != 0; }

// The first field that changes the logits before they are scored, or null.
inline const char *logit_transform(const RouterSpec &spec) {
  if (spec.logit_bias)
    return "logit_bias";
  if (spec.logit_scale != 1)
    return "logit_scale";
  if (spec.softcap != 0)
    return "softcap";
  return spec.device_logit_scale ? "device_logit_scale" : nullptr;
}

inline bool transforms_logits(const RouterSpec &spec) { return logit_transform(spec) != nullptr; }

// The built-in scores keep the logits' order, and the logits have no ties from rounding.
inline bool ranks_on_logit(const RouterSpec &spec) {
  return spec.bias == Bias::Logit || (spec.bias == Bias::None && is_built_in(spec.score) && spec.logit_parts == 1);
}

// Whether its ids may repeat, or be no expert's.
inline bool looks_ids_up(const RouterSpec &spec) {
  return spec.select != Select::TopK && spec.select != Select::Sample;
}

// Whether it takes recorded ids, where the same router under top_k has a softmax over its winners alone. That is when
// the compiler's softmax_over_winners applies.
inline bool replays_softmax_of_winners(const RouterSpec &spec) {
  const bool takes_largest = groups_kept(spec) == spec.groups || (group_top(spec) == 1 && !spec.zero_dropped_groups);
  return (spec.select == Select::Given || spec.select == Select::Replay) && spec.score == kSoftmax &&
         spec.renormalize && spec.bias == Bias::None && takes_largest && spec.sum_floor == 0 && !has_cut(spec) &&
         !spec.renormalize_kept && double{static_cast<float>(spec.epsilon)} * spec.experts <= 0x1p-25;
}

// A sum of logits would mean nothing.
inline bool groups_sum_scores(const RouterSpec &spec) { return spec.bias == Bias::None && group_top(spec) > 1; }

} // namespace moegen
