// A router's steps, for people.
#include "Kinds/Router/Capacity.h"
#include "Kinds/Router/Spec.h"
#include "Support/Figures.h"
#include "Support/Text.h"

namespace moegen {
namespace {

std::string logit_step(const RouterSpec &spec) {
  const std::string z =
      cat(spec.logit_bias ? "(logit + logit_bias)" : "logit", spec.device_logit_scale ? " * device_logit_scale" : "",
          spec.logit_scale == 1 ? "" : cat(" * ", spec.logit_scale));
  return spec.softcap == 0 ? z : cat(spec.softcap, " * tanh(", z, " / ", spec.softcap, ')');
}

std::string select_step(const RouterSpec &spec) {
  const std::string best =
      cat("the best ",
          spec.group_quota ? cat(spec.top_k / spec.groups, " of each of ", spec.groups, " groups' keys")
                           : counted(spec.top_k, "key"),
          "; ties go to the lower id");
  if (spec.select == Select::Table)
    return cat("the ", counted(spec.top_k, "id"), " of table[token_ids]",
               runs_top_k(spec) ? "; in image rows, " + best : "");
  if (spec.select == Select::Given)
    return cat("the ", counted(spec.top_k, "id"), " of given_ids");
  if (spec.select == Select::Replay)
    return cat("the ", counted(spec.top_k, "id"), " of replay_ids; where replay_mask is false, ", best);
  return spec.select == Select::TopK ? best : cat(spec.top_k, " drawn from distribution, or as sample_mode says");
}

std::string cut_step(const RouterSpec &spec) {
  std::vector<std::string> reasons;
  if (spec.threshold != 0)
    reasons.push_back(cat("its score is under ", spec.threshold));
  if (spec.top_p != 0)
    reasons.push_back(cat("the scores before it reach ", spec.top_p));
  return cat("after the first ", spec.min_k, ", a winner gets id -1 if ", join(reasons, " or "));
}

std::string divisor(const RouterSpec &spec) {
  if (spec.sum_floor != 0)
    return cat("max(sum, ", spec.sum_floor, ')');
  if (spec.sum_power != 1)
    return cat(spec.sum_power, "-norm");
  return spec.epsilon == 0 ? "sum" : cat("(sum + ", spec.epsilon, ')');
}

std::string shared_step(const RouterSpec &spec) {
  return cat(spec.shared_experts, " more, from id ", shared_id(spec), ", with weight ", spec.shared_weight,
             spec.shared_relative ? " * the sum of the routed weights" : "",
             spec.shared_logits ? " * that of their own logits, weighed with the winners" : "");
}

std::string weight_step(const RouterSpec &spec) {
  return cat(spec.band == 0 ? "score" : cat("softmax over the logits within ", spec.band, " of the best one left"),
             spec.renormalize ? " / " + divisor(spec) : "", spec.scale == 1 ? "" : cat(" * ", spec.scale),
             spec.device_scale ? " * device_scale" : "", spec.expert_scale ? " * expert_scale" : "");
}

} // namespace

std::vector<Step> RouterDefinition::explain() const {
  const RouterSpec &spec = this->spec();
  std::vector<Step> steps;
  const auto add = [&](bool used, const std::string &name, const std::string &text) {
    if (used)
      steps.push_back({name, text});
  };
  add(spec.guard != Guard::None, "guard",
      cat(spec.guard == Guard::Count ? "rows from valid_rows on" : "rows in is_padding", " get id ", spec.padding_id,
          " and weight 0"));
  add(spec.row_classes > 0, "class",
      cat("row_class picks one of ", spec.row_classes,
          spec.class_logits ? " parts of the logits, and any bias" : " biases"));
  add(transforms_logits(spec), "logit", logit_step(spec));
  add(true, "score",
      cat(spec.score, " of ", counted(spec.experts, cat(name_of(spec.logits_dtype), " logit")),
          spec.logit_parts == 1 ? "" : cat(", summed over ", spec.logit_parts, " such parts")));
  add(runs_top_k(spec), "key",
      cat(ranks_on_logit(spec) ? "logit" : "score", spec.bias == Bias::None ? "" : " + bias",
          spec.vl_bias == VlBias::None ? "" : " (bias_vl in image rows)"));
  add(drops_groups(spec), "groups",
      cat("the best ", groups_kept(spec), " of ", spec.groups, ", by the sum of their top ",
          counted(group_top(spec), groups_sum_scores(spec) ? "score" : "key"),
          zeroes_groups(spec) ? "; the others' keys are 0" : ""));
  add(spec.candidates > 0, "candidates",
      cat("the best ", counted(spec.candidates, "expert"), ", by their largest key in each run of ",
          counted(spec.candidate_rows, "row")));
  add(true, "select", select_step(spec));
  add(has_cut(spec) && spec.select != Select::Given, "cut", cut_step(spec));
  if (spec.drop != Drop::None)
    steps.push_back(capacity_step(spec));
  add(spec.deck, "deck", "unless deck_turn is negative, a row of deck takes the place of those ids");
  add(spec.advance_next, "advance", "a launch adds 1 to next_turn");
  add(spec.count_logical, "record", "each routed column adds 1 to logical_load[id]");
  add(true, "weight", weight_step(spec));
  add(spec.remap != Remap::None, "remap", spec.remap == Remap::Static ? "expert_map[id]" : "one of the id's replicas");
  add(spec.count_load, "count", "each routed column adds 1 to load[id]");
  add(spec.shared_experts > 0, "shared", shared_step(spec));
  return steps;
}

} // namespace moegen
