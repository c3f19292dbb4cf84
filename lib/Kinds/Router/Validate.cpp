// The one place where a router's spec is judged.
#include <algorithm>

#include "Kernel/Expression.h"
#include "Kernel/FieldChecks.h"
#include "Kinds/Router/Candidates.h"
#include "Kinds/Router/Capacity.h"
#include "Kinds/Router/Chain.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

void check_score(const RouterSpec &spec) {
  if (!is_built_in(spec.score))
    expression_text(parse_expression(spec.score));
  check_f32("logit_scale", spec.logit_scale);
  check_f32("softcap", spec.softcap);
  if (spec.softcap != 0 && (spec.softcap < 1e-30 || spec.softcap > 1e30))
    refuse("softcap must be 0 (off) or from 1e-30 to 1e30, not ", spec.softcap);
  if (spec.vl_bias != VlBias::None && spec.bias == Bias::None)
    refuse("vl_bias needs a bias, which is none");
}

void check_weights(const RouterSpec &spec) {
  check_f32("epsilon", spec.epsilon);
  if (spec.epsilon < 0)
    refuse("epsilon must not be negative, and is ", spec.epsilon);
  check_f32("scale", spec.scale);
}

void check_shared_experts(const RouterSpec &spec) {
  check_range("shared_experts", spec.shared_experts, 0, kMostTopK);
  check_f32("shared_weight", spec.shared_weight);
  if (spec.shared_experts == 0)
    return;
  if (spec.remap != Remap::None && !spec.shared_id)
    refuse("shared_id must be given with a remap, since ", spec.experts, " may be a physical id");
  check_range(spec.packed ? "with packed, shared_id" : "shared_id", shared_id(spec), 0,
              (spec.packed ? 1 << 15 : 1 << 30) - spec.shared_experts);
  if (spec.remap == Remap::None && shared_id(spec) < spec.experts)
    refuse("shared_id (", shared_id(spec), ") is the id of one of the ", spec.experts,
           " routed experts; set it to at least ", spec.experts, ", or leave it unset");
}

void check_outputs(const RouterSpec &spec) {
  check_range("padding_id", spec.padding_id, -1, 0);
  if (spec.packed && spec.weights_dtype == DType::F16 && !spec.dense_weights)
    refuse("packed holds bf16 weights, so weights_dtype cannot be f16");
  if (spec.packed && spec.ids_dtype == DType::I64 && !spec.logical_ids)
    refuse("packed is i32, so ids_dtype cannot be i64");
  if ((spec.dense_weights || spec.dense_logits) && looks_ids_up(spec))
    refuse(spec.dense_weights ? "dense_weights" : "dense_logits",
           " needs distinct ids, which select: ", name_of(spec.select), " does not promise");
}

void check_replay(const RouterSpec &spec) {
  const DType dtype = spec.replay_dtype;
  check_known("replay_dtype", dtype);
  if (is_float(dtype) || dtype == DType::Bool || dtype == DType::E4M3)
    refuse("replay_dtype must be u8, i16, u16, i32, u32 or i64, not ", name_of(dtype));
  if (spec.select != Select::Replay && dtype != DType::I32)
    refuse("replay_dtype needs select: replay, not ", name_of(spec.select));
  if (dtype == DType::U8 && spec.experts > 256)
    refuse("replay_dtype u8 cannot hold the ids of ", spec.experts, " experts");
  if (dtype == DType::U8 && spec.experts == 256 && has_cut(spec))
    refuse("replay_dtype u8 has no value left for the -1 of a column that threshold or top_p cuts; use i16");
}

void check_groups(const RouterSpec &spec) {
  check_range("groups", spec.groups, 1, spec.experts);
  if (spec.experts % spec.groups != 0)
    refuse("groups (", spec.groups, ") must divide experts (", spec.experts, ")");
  check_range("groups_kept", groups_kept(spec), 1, spec.groups);
  check_range("group_top", group_top(spec), 1, kMostExperts);
  const int kept = spec.experts / spec.groups * groups_kept(spec);
  if (spec.top_k > kept)
    refuse("top_k (", spec.top_k, ") is more than the ", counted(kept, "expert"), " that groups_kept leaves");
}

void check_classes(const RouterSpec &spec) {
  constexpr int kMostClasses = 64;
  check_range("row_classes", spec.row_classes, 0, kMostClasses);
  if (spec.class_logits && spec.row_classes == 0)
    refuse("class_logits needs row_classes, which is 0");
  if (spec.row_classes > 0 && spec.bias == Bias::None && !spec.class_logits)
    refuse("row_classes needs a bias or class_logits, or a row's class would pick nothing");
  if (spec.row_classes > 0 && spec.vl_bias != VlBias::None)
    refuse("row_classes cannot go with vl_bias, since both pick the bias; give image rows a class");
}

void check_shared_logits(const RouterSpec &spec) {
  if (spec.shared_logits && spec.shared_experts == 0)
    refuse("shared_logits needs shared_experts, which is 0");
  if (spec.shared_logits && spec.shared_relative)
    refuse("shared_logits cannot go with shared_relative, since both give the shared experts' weights");
  if (spec.shared_logits && spec.select == Select::Table)
    refuse("shared_logits cannot go with select: table, since the ids would not show which rows are padding");
}

void check_wide_logits(const RouterSpec &spec) {
  constexpr int kMostParts = 8;
  check_range("logit_parts", spec.logit_parts, 1, kMostParts);
  const bool has_parts = spec.logit_parts > 1;
  if ((has_parts && (spec.class_logits || spec.shared_logits)) || (spec.class_logits && spec.shared_logits))
    refuse("only one of logit_parts, class_logits and shared_logits can widen the logits");
  if (has_parts && spec.bias == Bias::Logit)
    refuse("logit_parts cannot go with bias: logit, since an expert has no one logit to rank on");
  if (spec.dense_logits && (has_parts || spec.class_logits))
    refuse("dense_logits needs one logit for each expert, so it cannot go with ",
           has_parts ? "logit_parts" : "class_logits");
  const char *field = has_parts ? "logit_parts" : "shared_logits";
  if ((has_parts || spec.shared_logits) && spec.score == kSoftmax)
    refuse(field, " needs a score that treats each logit alone, which softmax does not");
  if ((has_parts || spec.shared_logits) && spec.logit_bias)
    refuse(field, " cannot go with logit_bias, which has one value for each routed expert; add it in the gate");
  if (logit_columns(spec) > kMostExperts && (has_parts || spec.hidden_size != 0))
    refuse("with ", has_parts ? "logit_parts" : "a gate", ", a row can have at most ", kMostExperts, " logits, not ",
           logit_columns(spec));
}

void check_quota(const RouterSpec &spec) {
  if (!spec.group_quota)
    return;
  if (spec.groups == 1)
    refuse("group_quota needs groups, which is 1");
  if (spec.top_k % spec.groups != 0)
    refuse("with group_quota, groups (", spec.groups, ") must divide top_k (", spec.top_k, ")");
  if (groups_kept(spec) < spec.groups)
    refuse("group_quota chooses from every group, so it cannot go with groups_kept");
  if (spec.select == Select::Sample)
    refuse("group_quota cannot go with select: sample, whose draws ignore groups");
}

// 0 turns the field off.
void check_limit(std::string_view field, double value, double least) {
  if (std::isnan(value) || (value != 0 && (value < least || value > 1e30)))
    refuse(field, " must be 0 (off) or from ", least, " to 1e30, not ", value);
}

void check_divisor(const RouterSpec &spec) {
  constexpr double kMostPower = 64;
  check_limit("sum_floor", spec.sum_floor, 1e-10);
  check_limit("band", spec.band, 1e-30);
  if (std::isnan(spec.sum_power) || spec.sum_power < 1 || spec.sum_power > kMostPower)
    refuse("sum_power must be from 1 to ", kMostPower, ", not ", spec.sum_power);
  const bool has_floor = spec.sum_floor != 0;
  const bool has_power = spec.sum_power != 1;
  if ((has_floor || has_power) && !spec.renormalize)
    refuse(has_floor ? "sum_floor" : "sum_power", " needs renormalize, which is false");
  if ((has_floor && has_power) || ((has_floor || has_power) && spec.epsilon != 0))
    refuse("only one of epsilon, sum_floor and sum_power can change the divisor");
  if (spec.band != 0 && spec.score != kSoftmax)
    refuse("band needs the score softmax, not ", quote(spec.score));
  if (spec.band != 0 && spec.renormalize)
    refuse("band gives each winner a divisor of its own, so renormalize must be false");
  if (spec.band != 0 && spec.deck && spec.dense_weights)
    refuse("band cannot go with both deck and dense_weights, since an id that is dealt twice would have two weights");
}

void check_cut(const RouterSpec &spec) {
  check_limit("threshold", spec.threshold, 1e-30);
  check_limit("top_p", spec.top_p, 1e-30);
  check_range("min_k", spec.min_k, 0, spec.top_k);
  if (!has_cut(spec) && spec.min_k != 1)
    refuse("min_k needs a threshold or a top_p, without which no winner is cut");
  const char *field = spec.threshold != 0 ? "threshold" : "top_p";
  if (has_cut(spec) && spec.padding_id != -1)
    refuse(field, " needs the padding_id -1, or the columns that it cuts would load expert 0");
  if (has_cut(spec) && spec.band != 0)
    refuse(field, " cannot go with band, under which the winners' scores are shares of different sums");
}

void check_gate(const RouterSpec &spec) {
  constexpr int kMostGatedGroups = 2048; // which fit in shared memory beside the logits
  if (spec.hidden_size != 0 && spec.groups > kMostGatedGroups)
    refuse("with a gate, groups must be at most ", kMostGatedGroups, ", not ", spec.groups);
  if (const std::optional<GateSpec> gate = gate_of(spec))
    Spec(*gate)->validate();
  else if (spec.hidden_dtype != DType::BF16 || spec.gate_dtype.value_or(DType::BF16) != DType::BF16)
    refuse("hidden_dtype and gate_dtype need a hidden_size, without which there is no gate");
  else if (spec.gate_bias || spec.norm != NormStyle::None)
    refuse(spec.gate_bias ? "gate_bias" : "norm", " needs a hidden_size, without which there is no gate");
}

void check_folding(const RouterSpec &spec) {
  // So that a block holds the row, and the gate's sums beside the router's scratch space.
  constexpr int kWidestFolded = 16384;
  constexpr int kMostFoldedExperts = 1024;
  if (spec.hidden_dtype != DType::BF16)
    refuse("fold_norm needs the hidden_dtype bf16, not ", name_of(spec.hidden_dtype));
  if (spec.batch_invariant)
    refuse("fold_norm applies to a few rows only, so it cannot go with batch_invariant");
  if (spec.gate_bias)
    refuse("fold_norm would divide gate_bias too; use logit_bias");
  check_range("with fold_norm, hidden_size", spec.hidden_size, 8, kWidestFolded);
  check_range("with fold_norm, experts", logit_columns(spec), 1, kMostFoldedExperts);
}

void check_norm(const RouterSpec &spec) {
  check_known("norm", spec.norm);
  if (const std::optional<NormSpec> norm = norm_of(spec))
    Spec(*norm)->validate();
  else if (spec.add_residual || spec.norm_offset || spec.fold_norm)
    refuse("add_residual, norm_offset and fold_norm need a norm, which is none");
  if (spec.fold_norm)
    check_folding(spec);
}

void check_sort(const RouterSpec &spec) {
  const std::optional<SortSpec> sort = sort_of(spec);
  if (!sort) {
    if (spec.sort_map != SortMap::None || spec.sort_experts)
      refuse("sort_map and sort_experts need a sort, which is none");
    if (spec.sort_positions || spec.sort_block_tables || spec.sort_local_experts || spec.sort_ranks != 0)
      refuse("sort_positions, sort_block_tables, sort_local_experts and sort_ranks need a sort, which is none");
    return;
  }
  if (spec.packed)
    refuse("a sort reads ids and weights, so it cannot go with packed");
  if (spec.remap != Remap::None && !spec.sort_experts)
    refuse("sort_experts must be given with a remap: it is the number of physical ids, shared experts' included");
  if (spec.remap == Remap::Static && spec.sort_map != SortMap::None)
    refuse("sort_map cannot go with remap: static, since both read expert_map; fold the two maps into one");
  if (spec.remap == Remap::None && sort->experts < spec.experts)
    refuse("sort_experts (", sort->experts, ") would drop some of the ", spec.experts,
           " experts; it counts global ids, also with a sort_map");
  if (spec.shared_experts > 0 && sort->experts < shared_id(spec) + spec.shared_experts)
    refuse("sort_experts (", sort->experts, ") would drop shared experts, whose ids go up to ",
           shared_id(spec) + spec.shared_experts - 1);
  check_range("sort_experts", sort->experts, 1, kMostExperts);
  Spec(*sort)->validate();
}

} // namespace

void RouterSpec::validate() const {
  check_range("experts", experts, 1, kMostExperts);
  check_range("top_k", top_k, 1, std::min(experts, kMostTopK));
  check_known("bias", bias);
  check_known("vl_bias", vl_bias);
  check_known("guard", guard);
  check_known("select", select);
  check_known("remap", remap);
  check_score(*this);
  check_groups(*this);
  check_weights(*this);
  check_shared_experts(*this);
  check_classes(*this);
  check_shared_logits(*this);
  check_wide_logits(*this);
  check_quota(*this);
  check_divisor(*this);
  check_cut(*this);
  check_float("logits_dtype", logits_dtype);
  check_float("weights_dtype", weights_dtype);
  check_ids_dtype(ids_dtype);
  check_outputs(*this);
  check_replay(*this);
  check_candidates(*this);
  check_capacity(*this);
  check_gate(*this);
  check_norm(*this);
  check_sort(*this);
}

} // namespace moegen
