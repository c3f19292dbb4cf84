#include "Tensor/RouterTensors.h"

#include <algorithm>

#include "Spec/Names.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

// 0 if there is no such tensor or axis.
std::int64_t extent_of(const Tensors &inputs, std::string_view name, std::size_t axis) {
  const auto found = inputs.find(name);
  return found != inputs.end() && axis < found->second.shape.size() ? found->second.shape[axis] : 0;
}

void check_input(const RouterSpec &spec, const Argument &argument, const Tensor &tensor, const RouteArgs &sizes) {
  const bool dtype_fits =
      tensor.dtype == argument.dtype || (argument.role == Role::Indices && tensor.dtype == DType::I64);
  const bool is_bare_scalar = argument.shape == Shape::One && tensor.shape.empty();
  if (!dtype_fits || (!is_bare_scalar && tensor.shape != extents(argument.shape, spec, sizes).list()))
    refuse("tensor '", argument.name, "' is ", name_of(tensor.dtype), " [", join(tensor.shape, ", "),
           "], but this spec reads ", describe(argument, spec),
           argument.name == "logits" ? " (see logits_dtype and experts)" : cat(", with ", sizes.rows, " rows"));
  if (tensor.size() == 0 && sizes.rows > 0)
    refuse("tensor '", argument.name, "' is empty");
}

// A kernel would leave such an id uncounted.
void check_maps_fit_load(const Tensors &inputs) {
  for (const char *name : {"expert_map", "replica_map"}) {
    if (!inputs.contains(name) || !inputs.contains("load"))
      continue;
    const Tensor &map = inputs.at(name);
    for (std::int64_t i = 0; i < map.size(); ++i)
      if (map.integer(i) >= inputs.at("load").size())
        refuse("tensor '", name, "' holds the id ", map.integer(i), ", but 'load' has only ", inputs.at("load").size(),
               " counters");
  }
}

} // namespace

bool is_given_as_tensor(const Argument &argument) {
  return argument.role == Role::Scalar ? argument.name == "image_token_lo" : argument.role != Role::Output;
}

void check_inputs(const RouterSpec &spec, const Tensors &inputs) {
  for (const Argument &argument : arguments_of(spec)) {
    if (const auto found = inputs.find(argument.name); found != inputs.end())
      check_input(spec, argument, found->second, sizes_of(inputs));
    else if (is_given_as_tensor(argument) && argument.role != Role::OptionalInput)
      refuse("tensor '", argument.name, "' is missing; this spec needs it as ", describe(argument, spec));
  }
  check_maps_fit_load(inputs);
}

std::int64_t rows_of(const Tensors &inputs) { return extent_of(inputs, "logits", 0); }

RouteArgs sizes_of(const Tensors &inputs) {
  return {.rows = rows_of(inputs),
          .table_rows = extent_of(inputs, "table", 0),
          .replica_width = extent_of(inputs, "replica_map", 1),
          .load_size = extent_of(inputs, "load", 0)};
}

Tensors blank_outputs(const RouterSpec &spec, const Tensors &inputs) {
  // Junk shows up an element that was never written.
  constexpr char kJunk = 0x5b;
  Tensors outputs;
  for (const Argument &argument : arguments_of(spec)) {
    if (argument.role == Role::Counter)
      outputs.insert(*inputs.find(argument.name));
    if (argument.role != Role::Output)
      continue;
    Tensor tensor = Tensor::zeros(argument.dtype, extents(argument.shape, spec, sizes_of(inputs)).list());
    std::ranges::fill(tensor.bytes, kJunk);
    outputs.emplace(argument.name, std::move(tensor));
  }
  return outputs;
}

} // namespace moegen
