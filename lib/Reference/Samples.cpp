#include "Reference/Samples.h"

#include "Reference/ActivationSamples.h"
#include "Reference/GateSamples.h"
#include "Reference/RouterParts.h"
#include "Reference/RouterSamples.h"
#include "Reference/SortSamples.h"
#include "Spec/Formulas.h"
#include "Spec/Meaning.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr std::int64_t kMostValues = std::int64_t{1} << 30;

void check_size(std::int64_t rows, std::int64_t columns, const char *what) {
  if (rows > kMostValues / columns)
    refuse(rows, " rows would take more than the limit of 2^30 made-up ", what);
}

Tensors sample(const GateSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed) {
  return sample_gate_inputs(spec, rows, hard, seed);
}

Tensors sample(const SortSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed) {
  Tensors inputs = sample_slots(spec, rows, hard, seed);
  inputs.merge(sample_sort_settings(spec, rows, hard, seed + 1));
  return inputs;
}

Tensors sample(const ActivationSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed) {
  return sample_activation_inputs(spec, rows, hard, seed);
}

Tensors sample(const RouterSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed) {
  Tensors inputs = sample_routing_inputs(router_alone(spec), rows, hard, seed);
  if (const auto gate = running_gate(spec, rows)) {
    inputs.erase("logits");
    inputs.merge(sample(*gate, rows, hard, seed + 2));
  }
  if (const auto sort = sort_of(spec))
    inputs.merge(sample_sort_settings(*sort, rows, hard, seed + 1));
  return inputs;
}

} // namespace

void check_sample_size(const AnySpec &spec, std::int64_t rows) {
  if (const auto gate = gate_of(spec_at(spec, rows))) {
    check_size(rows, gate->hidden_size, "hidden values");
    check_size(gate->experts, gate->hidden_size, "gate weights");
  }
  if (const auto router = router_of(spec)) {
    check_size(rows, router->experts, "logits");
    check_size(rows, output_columns(*router), "ids");
  }
  if (const auto sort = sort_of(spec))
    check_size(rows, sort->top_k, "ids");
  if (const auto activation = activation_of(spec))
    check_size(rows, input_columns(*activation), "inputs");
}

Tensors sample_inputs(const AnySpec &spec, std::int64_t rows, Sample kind, std::uint64_t seed) {
  check_sample_size(spec, rows);
  return std::visit([&](const auto &one) { return sample(one, rows, kind == Sample::Hard, seed); }, spec);
}

} // namespace moegen
