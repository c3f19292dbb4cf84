#include "Reference/RouterParts.h"

namespace moegen {

std::optional<GateSpec> running_gate(const RouterSpec &spec, std::int64_t rows) {
  return rows <= kMostGateRows ? gate_of(spec) : std::nullopt;
}

Tensors inputs_after_gate(const Tensors &inputs, const Tensors &outputs) {
  Tensors routing = {{"logits", outputs.at("gate_logits")}};
  for (const auto &entry : inputs)
    if (entry.first != "hidden" && entry.first != "gate_weights")
      routing.insert(entry);
  return routing;
}

Tensors inputs_of_sort(const Tensors &inputs, const Tensors &outputs) {
  Tensors sort = {{"ids", outputs.at("ids")}, {"weights", outputs.at("weights")}};
  for (const char *name : {"block_size", "expert_map"})
    if (const auto found = inputs.find(name); found != inputs.end())
      sort.insert(*found);
  return sort;
}

} // namespace moegen
