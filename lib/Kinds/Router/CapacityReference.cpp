// Which slots a capacity drops, from the float64 reference of each row.
#include <algorithm>
#include <map>

#include "Check/Allowance.h"
#include "Kinds/Router/Capacity.h"
#include "Kinds/Router/Outputs.h"
#include "Support/Figures.h"
#include "Support/Text.h"

namespace moegen {
namespace {

// The smaller goes first.
struct Turn {
  int column = 0;      // if columns queue apart
  double weakness = 0; // the negated priority
  std::int64_t slot = 0;

  auto operator<=>(const Turn &) const = default;
};

struct Claim {
  int expert; // or -1
  Turn turn;
  Turn earliest, latest; // within the promised accuracy of a weight
};

class Queues {
public:
  Queues(const RouterSpec &spec, const Tensors &inputs)
      : spec_(spec), chooser_(chooser_of(spec)), inputs_(inputs), rows_(inputs.at("logits").shape[0]),
        sequence_rows_(spec.drop_per_sequence ? inputs.at("sequence_rows").integer(0) : rows_) {}

  [[nodiscard]] Tensor overflows() const {
    std::map<Key, std::vector<Turn>> queues;
    for (std::int64_t row = 0; row < rows_; ++row)
      for (const Claim &claim : claims_of(row, ReferenceRow(chooser_, inputs_, row)))
        if (claim.expert >= 0)
          queues[key_of(row, claim.expert)].push_back(claim.turn);
    Tensor flags = Tensor::zeros(DType::Bool, {rows_, spec_.top_k});
    for (auto &[key, turns] : queues) {
      std::ranges::sort(turns);
      for (std::int64_t place = room(); place < std::ssize(turns); ++place)
        flags.set(turns[place].slot, 1);
    }
    return flags;
  }

  // A row with a near tie may have chosen other experts than the reference. Its slots only count where they were kept.
  [[nodiscard]] std::optional<std::string> fault_in(const Tensor &ids) const {
    std::map<Key, Outcome> outcomes;
    for (std::int64_t row = 0; row < rows_; ++row) {
      const ReferenceRow reference(chooser_, inputs_, row);
      const bool is_sure = !has_near_tie(chooser_, reference);
      for (int column = 0; const Claim &claim : claims_of(row, reference)) {
        const std::int64_t id = ids.integer(row * output_columns(spec_) + column++);
        if (id >= 0)
          outcomes[key_of(row, id)].keep(is_sure ? claim.earliest : Turn{claim.turn.column, -HUGE_VAL});
        else if (is_sure && claim.expert >= 0)
          outcomes[key_of(row, claim.expert)].drop(claim.latest);
      }
    }
    for (const auto &[key, outcome] : outcomes)
      if (const auto fault = fault_of(outcome))
        return cat("expert ", key.second, spec_.drop_per_sequence ? cat(" in sequence ", key.first) : "", *fault);
    return std::nullopt;
  }

private:
  using Key = std::pair<std::int64_t, std::int64_t>; // the sequence and the expert

  struct Outcome {
    std::int64_t kept = 0;
    Turn last_kept = {.column = -1};
    std::optional<Turn> first_dropped;

    void keep(const Turn &turn) {
      ++kept;
      last_kept = std::max(last_kept, turn);
    }
    void drop(const Turn &turn) { first_dropped = std::min(first_dropped.value_or(turn), turn); }
  };

  [[nodiscard]] Key key_of(std::int64_t row, std::int64_t expert) const { return {row / sequence_rows_, expert}; }

  [[nodiscard]] std::int64_t room() const {
    if (spec_.expert_capacity != 0)
      return spec_.expert_capacity;
    const auto rows = static_cast<double>(sequence_rows_);
    return static_cast<std::int64_t>(std::ceil(spec_.capacity_factor != 0
                                                   ? rows * spec_.top_k / spec_.experts * spec_.capacity_factor
                                                   : rows * spec_.capacity_fraction));
  }

  [[nodiscard]] std::vector<Claim> claims_of(std::int64_t row, const ReferenceRow &reference) const {
    const RowOutputs chosen = outputs_of_row(chooser_, inputs_, row, reference, reference.select());
    std::vector<Claim> claims;
    for (int column = 0; column < spec_.top_k; ++column) {
      const Estimate priority =
          spec_.drop == Drop::Position ? Estimate{} : chosen.at("weights")[spec_.drop == Drop::Weight ? column : 0];
      const double margin = spec_.drop == Drop::Position
                                ? 0
                                : priority.error + kWeightAccuracy * std::abs(priority.value) + kLeastWeightError;
      const auto turn_at = [&](double weight) {
        return Turn{spec_.drop_by_column ? column : 0,
                    -rounded_to(saturated(weight, spec_.weights_dtype), spec_.weights_dtype),
                    row * spec_.top_k + column};
      };
      const bool is_bounded = std::isfinite(margin);
      claims.push_back({static_cast<int>(chosen.at("ids")[column].value), turn_at(priority.value),
                        turn_at(is_bounded ? priority.value + margin : HUGE_VAL),
                        turn_at(is_bounded ? priority.value - margin : -HUGE_VAL)});
    }
    return claims;
  }

  [[nodiscard]] std::optional<std::string> fault_of(const Outcome &outcome) const {
    if (outcome.kept > room())
      return cat(" keeps ", counted(outcome.kept, "slot"), ", and has room for ", room());
    if (!outcome.first_dropped)
      return std::nullopt;
    const std::string dropped = cat(" drops row ", outcome.first_dropped->slot / spec_.top_k);
    if (outcome.kept < room())
      return cat(dropped, ", though it keeps only ", counted(outcome.kept, "slot"), " of ", room());
    if (*outcome.first_dropped < outcome.last_kept)
      return cat(dropped, ", and keeps a slot that queues behind it");
    return std::nullopt;
  }

  const RouterSpec &spec_;
  RouterSpec chooser_;
  const Tensors &inputs_;
  std::int64_t rows_;
  std::int64_t sequence_rows_;
};

Tensors with_overflows(Tensors inputs, Tensor flags) {
  inputs.insert_or_assign(kOverflows, std::move(flags));
  return inputs;
}

} // namespace

std::vector<int> admitted_ids(const RouterSpec &spec, const Tensors &inputs, std::int64_t row, std::vector<int> ids) {
  for (int column = 0; spec.drop != Drop::None && column < spec.top_k; ++column)
    if (inputs.at(kOverflows).integer(row * spec.top_k + column) != 0)
      ids[column] = -1;
  return ids;
}

Tensors CapacityDefinition::reference(const Tensors &inputs) const {
  return RouterDefinition::reference(with_overflows(inputs, Queues(spec(), inputs).overflows()));
}

// The rows are judged on the slots that the kernel dropped, and then those are.
Verdict CapacityDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const {
  const Tensor &ids = outputs.at("ids");
  Tensor flags = Tensor::zeros(DType::Bool, {ids.shape[0], spec().top_k});
  for (std::int64_t slot = 0; slot < flags.size(); ++slot)
    flags.set(slot, ids.integer(slot / spec().top_k * output_columns(spec()) + slot % spec().top_k) == -1 ? 1 : 0);
  Verdict verdict = RouterDefinition::check(with_overflows(inputs, std::move(flags)), outputs, most_rows);
  if (!verdict.fault)
    verdict.fault = Queues(spec(), inputs).fault_in(ids);
  return verdict;
}

} // namespace moegen
