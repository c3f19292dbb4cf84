#include "Reference/Check.h"

#include "Reference/ActivationReference.h"
#include "Reference/GateReference.h"
#include "Reference/RouterCheck.h"
#include "Reference/RouterParts.h"
#include "Reference/SortReference.h"
#include "Tensor/ArgumentTensors.h"

namespace moegen {
namespace {

// Each part is judged on what the one before it stored, so that their margins do not add up.
Verdict check_router(const RouterSpec &spec, const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) {
  Verdict verdict;
  if (const auto gate = running_gate(spec, rows_of(inputs))) {
    verdict = check_gate(*gate, inputs, outputs, most_rows);
    if (!verdict.fault)
      verdict = check_routing(router_alone(spec), inputs_after_gate(inputs, outputs), outputs, most_rows);
  } else {
    verdict = check_routing(router_alone(spec), inputs, outputs, most_rows);
  }
  if (const auto sort = sort_of(spec); sort && !verdict.fault)
    verdict.fault = check_sort(*sort, inputs_of_sort(inputs, outputs), outputs).fault;
  return verdict;
}

} // namespace

Verdict check_outputs(const AnySpec &spec, const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) {
  if (const auto *gate = std::get_if<GateSpec>(&spec))
    return check_gate(*gate, inputs, outputs, most_rows);
  if (const auto *sort = std::get_if<SortSpec>(&spec))
    return check_sort(*sort, inputs, outputs);
  if (const auto *activation = std::get_if<ActivationSpec>(&spec))
    return check_activation(*activation, inputs, outputs, most_rows);
  return check_router(std::get<RouterSpec>(spec), inputs, outputs, most_rows);
}

} // namespace moegen
