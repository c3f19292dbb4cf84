#include "Kinds/Router/Capacity.h"

#include "Check/Dice.h"
#include "Kernel/FieldChecks.h"
#include "Kinds/Router/Chain.h"
#include "Support/Figures.h"
#include "Support/Text.h"

namespace moegen {
namespace {

constexpr int kMostQueuedSlots = 1 << 30;

void check_share(std::string_view field, double value) {
  if (std::isnan(value) || (value != 0 && (value < 1e-6 || value > 1e6)))
    refuse(field, " must be 0 (unset) or from 1e-6 to 1e6, not ", value);
}

void check_room(const RouterSpec &spec) {
  check_range("expert_capacity", spec.expert_capacity, 0, kMostQueuedSlots);
  check_share("capacity_factor", spec.capacity_factor);
  check_share("capacity_fraction", spec.capacity_fraction);
  const auto given = std::ranges::count(
      std::array{spec.expert_capacity != 0, spec.capacity_factor != 0, spec.capacity_fraction != 0}, true);
  if (spec.drop == Drop::None && given > 0)
    refuse("expert_capacity, capacity_factor and capacity_fraction need a drop, which is none");
  if (spec.drop != Drop::None && given != 1)
    refuse("drop needs exactly one of expert_capacity, capacity_factor and capacity_fraction, and has ", given);
}

void check_company(const RouterSpec &spec) {
  if (spec.renormalize_kept && !spec.renormalize)
    refuse("renormalize_kept needs renormalize, which is false");
  if (spec.padding_id != -1)
    refuse("drop needs the padding_id -1, since with 0 the dropped slots would go to expert 0");
  if (spec.hidden_size != 0)
    refuse("drop cannot go with a gate (hidden_size); run the gate as a kernel of its own");
  if (spec.remap != Remap::None)
    refuse("drop cannot go with a remap, since its capacity is that of a logical expert");
  if (spec.packed)
    refuse("drop queues the ids and weights, so it cannot go with packed");
  if (spec.shared_relative)
    refuse("drop cannot go with shared_relative");
  if (has_cut(spec))
    refuse("drop cannot go with ", spec.threshold != 0 ? "threshold" : "top_p");
  if (spec.deck)
    refuse("drop cannot go with a deck, whose load it would change");
}

std::string room_text(const RouterSpec &spec) {
  if (spec.expert_capacity != 0)
    return counted(spec.expert_capacity, "slot");
  const char *rows = spec.drop_per_sequence ? "sequence_rows" : "rows";
  return spec.capacity_factor != 0
             ? cat("ceil(", rows, " * ", spec.top_k, " / ", spec.experts, " * ", spec.capacity_factor, ") slots")
             : cat("ceil(", rows, " * ", spec.capacity_fraction, ") slots");
}

} // namespace

void check_capacity(const RouterSpec &spec) {
  check_known("drop", spec.drop);
  check_room(spec);
  if (spec.drop != Drop::None)
    check_company(spec);
  else if (spec.drop_by_column || spec.drop_per_sequence || spec.renormalize_kept)
    refuse("drop_by_column, drop_per_sequence and renormalize_kept need a drop, which is none");
}

Step capacity_step(const RouterSpec &spec) {
  constexpr std::array kOrders = {"", "position", "weight", "the row's top score"};
  return {"drop", cat("each expert keeps ", room_text(spec), spec.drop_per_sequence ? " of a sequence" : "", ", by ",
                      spec.drop_by_column ? "column and then " : "", kOrders.at(static_cast<std::size_t>(spec.drop)),
                      "; the others get id -1 and weight 0", spec.renormalize_kept ? ", and leave the sum" : "")};
}

RouterSpec chooser_of(RouterSpec spec) {
  if (spec.renormalize_kept || spec.drop == Drop::TopScore) {
    spec.renormalize = false;
    spec.sum_floor = RouterSpec().sum_floor;
    spec.sum_power = RouterSpec().sum_power;
  }
  spec.drop = Drop::None;
  spec.drop_by_column = spec.drop_per_sequence = spec.renormalize_kept = false;
  spec.expert_capacity = 0;
  spec.capacity_factor = spec.capacity_fraction = 0;
  spec.count_load = spec.count_logical = spec.advance_next = false;
  spec.logical_ids = spec.dense_weights = spec.dense_logits = false;
  return without_sort(spec);
}

std::int64_t most_queued_rows(const RouterSpec &spec) {
  return spec.drop == Drop::None ? kMostRows : kMostQueuedSlots / std::max(spec.top_k, 1);
}

Extent overflow_bytes(const RouterSpec &spec) {
  return spec.drop == Drop::None ? Extent(0) : ceil_div(Extent::rows() * spec.top_k, 16) * 16;
}

Signature CapacityDefinition::signature() const {
  Signature signature(most_queued_rows(spec()));
  add_logits_argument(signature, spec());
  add_routing_arguments(signature, spec());
  signature.finish(overflow_bytes(spec()));
  return signature;
}

Tensors CapacityDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  constexpr double kUsualSequenceRows = 512;
  Tensors inputs = RouterDefinition::sample(rows, sample, seed);
  if (Dice dice(seed + 4); spec().drop_per_sequence)
    inputs.at("sequence_rows").set(0, sample == Sample::Hard ? dice.whole(1, rows + 1) : kUsualSequenceRows);
  return inputs;
}

} // namespace moegen
