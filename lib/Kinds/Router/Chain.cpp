#include "Kinds/Router/Chain.h"

#include "Check/ArgumentTensors.h"

namespace moegen {
namespace {

// The routing's inputs, with `gate_logits` as its logits.
Tensors inputs_after_gate(const Tensors &inputs, const Tensors &outputs) {
  Tensors routing = {{"logits", outputs.at("gate_logits")}};
  for (const auto &entry : inputs)
    if (entry.first != "hidden" && entry.first != "gate_weights")
      routing.insert(entry);
  return routing;
}

// The sort's inputs, with the ids and weights as they were stored.
Tensors inputs_of_sort(const Tensors &inputs, const Tensors &outputs) {
  Tensors sort = {{"ids", outputs.at("ids")}, {"weights", outputs.at("weights")}};
  for (const char *name : {"block_size", "sorted_length", "capacity", "expert_map"})
    if (const auto found = inputs.find(name); found != inputs.end())
      sort.insert(*found);
  return sort;
}

} // namespace

int sort_experts(const RouterSpec &spec) {
  return spec.sort_experts.value_or(
      spec.shared_experts == 0 ? spec.experts : std::max(spec.experts, shared_id(spec) + spec.shared_experts));
}

std::optional<GateSpec> gate_of(const RouterSpec &spec) {
  if (spec.hidden_size == 0)
    return std::nullopt;
  return GateSpec{spec.experts,      spec.hidden_size, spec.hidden_dtype,   spec.gate_dtype,
                  spec.logits_dtype, spec.pdl,         spec.constant_tables};
}

std::optional<SortSpec> sort_of(const RouterSpec &spec) {
  if (spec.sort == Sort::None)
    return std::nullopt;
  return SortSpec{sort_experts(spec),     output_columns(spec),    spec.sort,      spec.sort_map,
                  spec.ids_dtype,         spec.weights_dtype,      spec.pdl,       spec.sort_positions,
                  spec.sort_block_tables, spec.sort_local_experts, spec.sort_ranks};
}

RouterSpec without_gate(RouterSpec spec) {
  spec.hidden_size = 0;
  spec.hidden_dtype = DType::BF16;
  spec.gate_dtype.reset();
  return spec;
}

RouterSpec without_sort(RouterSpec spec) {
  spec.sort = Sort::None;
  spec.sort_experts.reset();
  spec.sort_map = SortMap::None;
  spec.sort_positions = spec.sort_block_tables = false;
  spec.sort_local_experts.reset();
  spec.sort_ranks = 0;
  return spec;
}

Signature ChainDefinition::signature() const {
  Signature signature(sort_ ? most_sorted_rows(*sort_) : kMostRows);
  if (gate_)
    add_gate_arguments(signature, *gate_, /*alone=*/false);
  else
    add_logits_argument(signature, spec());
  add_routing_arguments(signature, spec());
  if (sort_)
    add_sort_arguments(signature, *sort_);
  if (gate_)
    add_logits_argument(signature, spec(), {.fewest = kMostGateRows + 1});
  // The sort starts once the router has finished with the gate's parts, so they share the space.
  signature.finish(max(gate_ ? gate_workspace_bytes(*gate_) : 0, sort_ ? sort_workspace_bytes(*sort_) : 0));
  return signature;
}

std::vector<Step> ChainDefinition::explain() const {
  std::vector<Step> steps = RouterDefinition::explain();
  if (gate_)
    steps.insert(steps.begin(), gate_step(*gate_))->text += "; more rows read logits";
  if (sort_)
    steps.push_back(Spec(*sort_)->explain().front());
  return steps;
}

Tensors ChainDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  Tensors inputs = routing()->sample(rows, sample, seed);
  if (runs_gate(rows)) {
    inputs.erase("logits");
    inputs.merge(Spec(gate_.value())->sample(rows, sample, seed + 2));
  }
  if (sort_)
    inputs.merge(sample_sort_settings(*sort_, rows, sample == Sample::Hard, seed + 1));
  return inputs;
}

Tensors ChainDefinition::reference(const Tensors &inputs) const {
  Tensors outputs;
  if (runs_gate(rows_of(signature(), inputs))) {
    outputs = Spec(gate_.value())->reference(inputs);
    outputs.merge(routing()->reference(inputs_after_gate(inputs, outputs)));
  } else {
    outputs = routing()->reference(inputs);
  }
  if (sort_)
    outputs.merge(Spec(*sort_)->reference(inputs_of_sort(inputs, outputs)));
  return outputs;
}

// Each part is judged on what the one before it stored, so that their margins do not add up.
Verdict ChainDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const {
  Verdict verdict;
  if (runs_gate(rows_of(signature(), inputs))) {
    verdict = Spec(gate_.value())->check(inputs, outputs, most_rows);
    if (!verdict.fault)
      verdict = routing()->check(inputs_after_gate(inputs, outputs), outputs, most_rows);
  } else {
    verdict = routing()->check(inputs, outputs, most_rows);
  }
  if (sort_ && !verdict.fault)
    verdict.fault = Spec(*sort_)->check(inputs_of_sort(inputs, outputs), outputs, most_rows).fault;
  return verdict;
}

} // namespace moegen
