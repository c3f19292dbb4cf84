#include "Common/RandomSpecs.h"

#include <algorithm>

#include "Spec/Formulas.h"
#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Support/Errors.h"

namespace moegen::test {
namespace {

int between(Dice &dice, int lowest, int highest) { return static_cast<int>(dice.between(lowest, highest)); }

template <class Value> Value pick(Dice &dice, std::initializer_list<Value> values) {
  return values.begin()[dice.between(0, std::ssize(values) - 1)];
}

template <class Enum> Enum any(Dice &dice) { return static_cast<Enum>(dice.between(0, std::ssize(kNames<Enum>) - 1)); }

DType float_type(Dice &dice) { return pick(dice, {DType::F32, DType::BF16, DType::F16}); }
DType id_type(Dice &dice) { return pick(dice, {DType::I32, DType::U32, DType::I64}); }

std::string expression(Dice &dice, int depth) {
  if (depth == 0)
    return pick(dice, {"x", "x", "x", "2", "0.5", "-1.25"});
  const std::string first = expression(dice, depth - 1);
  if (dice.chance(0.5))
    return cat(pick(dice, {"exp", "log", "log1p", "sqrt", "tanh", "erf", "abs", "sigmoid", "softplus", "relu", "-"}),
               '(', first, ')');
  const std::string second = expression(dice, between(dice, 0, depth - 1));
  if (dice.chance(0.3))
    return cat(pick(dice, {"min", "max", "pow"}), '(', first, ", ", second, ')');
  return cat('(', first, pick(dice, {" + ", " - ", " * ", " / "}), second, ')');
}

void add_scoring(Dice &dice, RouterSpec &spec) {
  spec.score = dice.chance(0.2) ? expression(dice, between(dice, 1, 3))
                                : std::string(pick(dice, {kSoftmax, kSigmoid, kSqrtSoftplus}));
  spec.logit_bias = dice.chance(0.15);
  spec.logit_scale = dice.chance(0.15) ? dice.one_of({0.3, 2, -1}) : 1;
  spec.softcap = dice.chance(0.15) ? dice.one_of({1, 30, 50}) : 0;
  spec.bias = any<Bias>(dice);
  if (spec.bias != Bias::None && dice.chance(0.3))
    spec.vl_bias = any<VlBias>(dice);
}

void add_selection(Dice &dice, RouterSpec &spec, int most_experts) {
  spec.groups = dice.chance(0.4) ? random_size(dice, most_experts / 8) : 1;
  const int each = random_size(dice, most_experts / spec.groups);
  const int kept = random_size(dice, spec.groups);
  spec.experts = spec.groups * each;
  spec.groups_kept = kept;
  spec.zero_dropped_groups = dice.chance(0.2);
  if (dice.chance(0.5))
    spec.group_top = random_size(dice, each + 1);
  spec.top_k = random_size(dice, std::min(kept * each, kMostTopK));
  if (dice.chance(0.4))
    spec.select = any<Select>(dice);
}

void add_weighing(Dice &dice, RouterSpec &spec) {
  spec.renormalize = dice.chance(0.6);
  spec.epsilon = dice.one_of({0, 0, 1e-20, 1e-6, 0.5});
  spec.scale = dice.one_of({1, 1, 2.5, -0.5, 1e5});
  spec.expert_scale = dice.chance(0.2);
  if (dice.chance(0.3)) {
    spec.shared_experts = random_size(dice, kMostTopK);
    spec.shared_weight = dice.one_of({1, 0.25});
    spec.shared_id = between(dice, spec.experts, 2 * spec.experts);
    spec.shared_relative = dice.chance(0.5);
  }
}

void add_outputs(Dice &dice, RouterSpec &spec) {
  if (dice.chance(0.4))
    spec.remap = any<Remap>(dice);
  spec.count_load = dice.chance(0.3);
  spec.guard = any<Guard>(dice);
  spec.padding_id = between(dice, -1, 0);
  spec.logits_dtype = float_type(dice);
  spec.weights_dtype = float_type(dice);
  spec.ids_dtype = id_type(dice);
  for (bool *flag : {&spec.packed, &spec.logical_ids, &spec.dense_weights, &spec.dense_logits, &spec.constant_tables})
    *flag = dice.chance(0.2);
  spec.pdl = dice.chance(0.7);
}

// These two take a router or the part alone, which name these fields alike.
template <class Spec> Spec with_gate(Dice &dice, Spec spec, const Sizes &most) {
  spec.hidden_size = 8 * random_size(dice, most.hidden_size / 8);
  spec.hidden_dtype = pick(dice, {DType::BF16, DType::F16});
  if (dice.chance(0.3))
    spec.gate_dtype = DType::F32;
  return spec;
}

template <class Spec> Spec with_sort(Dice &dice, Spec spec) {
  spec.sort = pick(dice, {Sort::Blocks, Sort::Ragged});
  spec.sort_map = any<SortMap>(dice);
  return spec;
}

RouterSpec router(Dice &dice, std::string_view kind, const Sizes &most) {
  RouterSpec spec;
  add_scoring(dice, spec);
  add_selection(dice, spec, most.experts);
  add_weighing(dice, spec);
  add_outputs(dice, spec);
  if (kind.starts_with("gate"))
    spec = with_gate(dice, spec, most);
  if (kind.ends_with("sort")) {
    spec = with_sort(dice, spec);
    if (spec.remap != Remap::None || dice.chance(0.2))
      spec.sort_experts = std::max(between(dice, spec.remap == Remap::None ? spec.experts : 1, 2 * spec.experts),
                                   spec.shared_id.value_or(0) + spec.shared_experts);
  }
  return spec;
}

ActivationSpec activation(Dice &dice, const Sizes &most) {
  ActivationSpec spec = {any<Formula>(dice), random_size(dice, most.width), float_type(dice), dice.chance(0.7)};
  for (const Constant &constant : kConstants)
    if (takes(spec.formula, constant) && dice.chance(0.5))
      spec.*constant.in_spec = dice.one_of({0.5, 1.702, 7, 25});
  return spec;
}

// Its fields are legal one by one, but perhaps not together.
AnySpec draft(Dice &dice, std::string_view kind, const Sizes &most) {
  if (kind == "activation")
    return activation(dice, most);
  if (kind == "gate")
    return with_gate(dice,
                     GateSpec{.experts = random_size(dice, most.experts),
                              .logits_dtype = float_type(dice),
                              .pdl = dice.chance(0.7),
                              .constant_tables = dice.chance(0.5)},
                     most);
  if (kind == "sort")
    return with_sort(dice, SortSpec{.experts = random_size(dice, most.experts),
                                    .top_k = random_size(dice, 2 * kMostTopK),
                                    .ids_dtype = id_type(dice),
                                    .weights_dtype = float_type(dice),
                                    .pdl = dice.chance(0.7)});
  return router(dice, kind, most);
}

} // namespace

int random_size(Dice &dice, int most) {
  const int power = 1 << between(dice, 0, std::bit_width(static_cast<unsigned>(most)) - 1);
  const int size = dice.chance(0.6) ? power + pick(dice, {-1, 0, 0, 0, 1}) : between(dice, power, 2 * power);
  return std::clamp(size, 1, most);
}

AnySpec random_spec(Dice &dice, std::string_view kind, const Sizes &most) {
  constexpr int kMostDrafts = 1000;
  for (int count = 1;; ++count) {
    try {
      const AnySpec spec = draft(dice, kind, most);
      validate(spec);
      return spec;
    } catch (const Error &) {
      if (count == kMostDrafts)
        throw;
    }
  }
}

Schedule random_schedule(Dice &dice, const AnySpec &spec) {
  const std::size_t bucket = dice.between(0, kBuckets.size() - 1);
  Schedule schedule = heuristic_schedules(spec)[bucket];
  for (const Part part : parts_of(spec)) {
    const std::vector<Schedule> choices = variations(spec, schedule, part, kBuckets[bucket].typical_rows);
    // Half are among the likeliest, or the families with few members would seldom run.
    schedule = choices.at(dice.chance(0.5) ? dice.between(0, std::ssize(choices) - 1)
                                           : random_size(dice, static_cast<int>(choices.size())) - 1);
  }
  return schedule;
}

} // namespace moegen::test
