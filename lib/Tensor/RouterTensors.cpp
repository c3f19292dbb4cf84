#include "Tensor/RouterTensors.h"

#include <algorithm>

#include "Spec/Names.h"
#include "Support/Errors.h"

namespace moegen {

bool is_given_as_tensor(const Argument &argument) {
  return argument.role == Role::Scalar ? argument.name == "image_token_lo" : argument.role != Role::Output;
}

void check_inputs(const RouterSpec &spec, const Tensors &inputs) {
  for (const Argument &argument : arguments_of(spec)) {
    if (!is_given_as_tensor(argument))
      continue;
    const auto found = inputs.find(argument.name);
    if (found == inputs.end())
      refuse("tensor '", argument.name, "' is missing; this spec needs it as ", describe(argument, spec));
    const Tensor &tensor = found->second;
    const bool dtype_fits =
        tensor.dtype == argument.dtype || (argument.role == Role::Indices && tensor.dtype == DType::I64);
    const bool is_bare_scalar = argument.shape == Shape::One && tensor.shape.empty();
    if (!dtype_fits || (!is_bare_scalar && tensor.shape != extents(argument.shape, spec, rows_of(inputs)).list()))
      refuse("tensor '", argument.name, "' is ", name_of(tensor.dtype), " [", join(tensor.shape, ", "),
             "], but this spec reads ", describe(argument, spec),
             argument.name == "logits" ? " (see logits_dtype and experts)" : cat(", with ", rows_of(inputs), " rows"));
  }
}

std::int64_t rows_of(const Tensors &inputs) {
  const std::vector<std::int64_t> &shape = inputs.at("logits").shape;
  return shape.empty() ? 0 : shape.front();
}

Tensors blank_outputs(const RouterSpec &spec, const Tensors &inputs) {
  // Junk shows up an element that was never written.
  constexpr char kJunk = 0x5b;
  Tensors outputs;
  for (const Argument &argument : arguments_of(spec)) {
    if (argument.role != Role::Output)
      continue;
    Tensor tensor = Tensor::zeros(argument.dtype, extents(argument.shape, spec, rows_of(inputs)).list());
    std::ranges::fill(tensor.bytes, kJunk);
    outputs.emplace(argument.name, std::move(tensor));
  }
  return outputs;
}

} // namespace moegen
