#include "Reference/Outputs.h"

#include "Reference/ActivationReference.h"
#include "Reference/GateReference.h"
#include "Reference/RouterOutputs.h"
#include "Reference/RouterParts.h"
#include "Reference/SortReference.h"
#include "Tensor/ArgumentTensors.h"

namespace moegen {
namespace {

Tensors run(const GateSpec &spec, const Tensors &inputs) { return {{"gate_logits", gate_in_float64(spec, inputs)}}; }

Tensors run(const SortSpec &spec, const Tensors &inputs) { return sort_exactly(spec, inputs); }

Tensors run(const ActivationSpec &spec, const Tensors &inputs) {
  return {{"output", activate_in_float64(spec, inputs)}};
}

Tensors run(const RouterSpec &spec, const Tensors &inputs) {
  Tensors outputs;
  if (const auto gate = running_gate(spec, rows_of(inputs))) {
    outputs = run(*gate, inputs);
    outputs.merge(route_in_float64(router_alone(spec), inputs_after_gate(inputs, outputs)));
  } else {
    outputs = route_in_float64(router_alone(spec), inputs);
  }
  if (const auto sort = sort_of(spec))
    outputs.merge(run(*sort, inputs_of_sort(inputs, outputs)));
  return outputs;
}

} // namespace

Tensors run_in_float64(const AnySpec &spec, const Tensors &inputs) {
  return std::visit([&](const auto &kind) { return run(kind, inputs); }, spec);
}

} // namespace moegen
