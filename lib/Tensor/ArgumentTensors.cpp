#include "Tensor/ArgumentTensors.h"

#include <algorithm>
#include <numeric>

#include "Spec/Binding.h"
#include "Spec/Names.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

// 0 if there is no such tensor or axis.
std::int64_t extent_of(const Tensors &inputs, std::string_view name, std::size_t axis) {
  const auto found = inputs.find(name);
  return found != inputs.end() && axis < found->second.shape.size() ? found->second.shape[axis] : 0;
}

// With the sizes that the tensors' shapes imply.
BoundArgs sized_by(const AnySpec &spec, const Tensors &inputs) {
  return bound_arguments(spec, RouteArgs{.rows = rows_of(inputs),
                                         .table_rows = extent_of(inputs, "table", 0),
                                         .replica_width = extent_of(inputs, "replica_map", 1),
                                         .load_size = extent_of(inputs, "load", 0)});
}

std::string hint_for(const Argument &argument, std::int64_t rows) {
  if (argument.name == "logits")
    return " (see logits_dtype and experts)";
  return argument.name == "ids" ? " (see ids_dtype and top_k)" : cat(", with ", rows, " rows");
}

void check_input(const Argument &argument, const Tensor &tensor, const BoundArgs &sizes) {
  const bool dtype_fits =
      tensor.dtype == argument.dtype || (argument.role == Role::Indices && tensor.dtype == DType::I64);
  const std::vector<std::int64_t> shape = argument.shape(sizes);
  const bool is_bare_scalar =
      tensor.shape.empty() && argument.outer.name.empty() && shape == std::vector<std::int64_t>{1};
  if (!dtype_fits || (!is_bare_scalar && tensor.shape != shape))
    refuse("tensor '", argument.name, "' is ", name_of(tensor.dtype), " [", join(tensor.shape, ", "),
           "], but this spec reads ", describe(argument), hint_for(argument, sizes.given.rows));
  if (tensor.size() == 0 && sizes.given.rows > 0)
    refuse("tensor '", argument.name, "' is empty");
}

// A kernel would leave such an id uncounted.
void check_maps_fit_load(const Tensors &inputs, const char *name) {
  if (!inputs.contains("load"))
    return;
  const Tensor &map = inputs.at(name);
  for (std::int64_t i = 0; i < map.size(); ++i)
    if (map.integer(i) >= inputs.at("load").size())
      refuse("tensor '", name, "' holds the id ", map.integer(i), ", but 'load' has only ", inputs.at("load").size(),
             " counters");
}

// A few bytes of input can ask for many of output.
void check_output_sizes(const AnySpec &spec, const Tensors &inputs) {
  constexpr std::int64_t kMostElements = std::int64_t{1} << 30;
  const BoundArgs sizes = scalars_of(spec, inputs);
  for (const Argument &argument : arguments_for(spec, inputs)) {
    const std::vector<std::int64_t> shape = argument.shape(sizes);
    if (argument.is_output() &&
        std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()) > kMostElements)
      refuse("output '", argument.name, "' would be [", join(shape, ", "), "], past the limit of 2^30 elements");
  }
}

} // namespace

void check_inputs(const AnySpec &spec, const Tensors &inputs) {
  const std::string handover =
      router_of(spec) && gate_of(spec) ? cat(" (up to ", kMostGateRows, " rows it reads hidden, and then logits)") : "";
  for (const Argument &argument : arguments_for(spec, inputs)) {
    if (const auto found = inputs.find(argument.name); found != inputs.end())
      check_input(argument, found->second, sized_by(spec, inputs));
    else if (is_given_as_tensor(argument) && !argument.is_optional())
      refuse("tensor '", argument.name, "' is missing; this spec needs it as ", describe(argument), handover);
  }
  if (const auto router = router_of(spec); router && router->remap != Remap::None)
    check_maps_fit_load(inputs, router->remap == Remap::Static ? "expert_map" : "replica_map");
  check_output_sizes(spec, inputs);
}

std::int64_t rows_of(const Tensors &inputs) {
  for (const char *name : {"logits", "hidden", "input"})
    if (inputs.contains(name))
      return extent_of(inputs, name, 0);
  return extent_of(inputs, "ids", 0);
}

std::vector<Argument> arguments_for(const AnySpec &spec, const Tensors &inputs) {
  return arguments_of(spec_at(spec, rows_of(inputs)));
}

BoundArgs scalars_of(const AnySpec &spec, const Tensors &inputs) {
  BoundArgs bound = sized_by(spec, inputs);
  const std::vector<Argument> arguments = arguments_for(spec, inputs);
  for (const Argument &argument : arguments)
    if (const auto found = inputs.find(argument.name); argument.role == Role::Scalar && found != inputs.end())
      bound.at<std::int64_t>(argument.offset) = found->second.integer(0);
  complete_sizes(spec, arguments, bound);
  return bound;
}

Tensors blank_outputs(const AnySpec &spec, const Tensors &inputs) {
  // Junk shows up an element that was never written.
  constexpr char kJunk = 0x5b;
  const BoundArgs sizes = scalars_of(spec, inputs);
  Tensors outputs;
  for (const Argument &argument : arguments_for(spec, inputs)) {
    if (argument.role == Role::Counter)
      outputs.insert(*inputs.find(argument.name));
    if (!argument.is_output())
      continue;
    Tensor tensor = Tensor::zeros(argument.dtype, argument.shape(sizes));
    std::ranges::fill(tensor.bytes, kJunk);
    outputs.emplace(argument.name, std::move(tensor));
  }
  return outputs;
}

} // namespace moegen
