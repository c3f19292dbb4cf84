#include "Check/ArgumentTensors.h"

#include <algorithm>
#include <numeric>

#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

constexpr double kMostElements = 1 << 30;

double elements_in(const std::vector<std::int64_t> &shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0,
                         [](double total, std::int64_t size) { return total * static_cast<double>(size); });
}

// With the sizes that the tensors' shapes imply.
Frame sized_by(const Signature &signature, const Tensors &inputs) {
  Frame frame = signature.usual();
  frame[kRowsSlot].set(rows_of(signature, inputs));
  for (const Argument &argument : signature.arguments()) {
    const auto found = inputs.find(argument.name);
    const std::size_t rank = found == inputs.end() ? 0 : std::min(found->second.shape.size(), argument.shape.size());
    for (std::size_t axis = 0; axis < rank; ++axis)
      if (const Extent &extent = argument.shape[axis]; extent.is_size() && extent.slot() != kRowsSlot)
        frame[extent.slot()].set(found->second.shape[axis]);
  }
  return frame;
}

void check_input(const Argument &argument, const Tensor &tensor, const Frame &sizes) {
  const bool dtype_fits =
      tensor.dtype == argument.dtype || (argument.role == Role::Indices && tensor.dtype == DType::I64);
  const bool shape_fits = argument.is_scalar() || argument.is_one_element()
                              ? tensor.shape.size() <= 1 && tensor.size() == 1
                              : tensor.shape == argument.shape_in(sizes);
  if (!dtype_fits || !shape_fits)
    refuse("tensor '", argument.name, "' is ", name_of(tensor.dtype), " [", join(tensor.shape, ", "),
           "], but this spec reads ", argument.describe(),
           argument.leads ? cat(" (", argument.hint, ')') : cat(", with ", counted(sizes.rows(), "row")));
  if (tensor.size() == 0 && sizes.rows() > 0)
    refuse("tensor '", argument.name, "' is empty");
}

} // namespace

void check_inputs(const Spec &spec, const Tensors &inputs) {
  const Signature signature = spec->signature();
  const Frame sizes = sized_by(signature, inputs);
  check_range("rows", sizes.rows(), 0, kMostRows);
  const std::vector<Argument> arguments = signature.listed();
  for (const Argument &argument : arguments) {
    if (const auto found = inputs.find(argument.name); found != inputs.end())
      check_input(argument, found->second, sizes);
    else if (argument.is_given_as_tensor() && !argument.is_optional)
      refuse("tensor '", argument.name, "' is missing; this spec needs it as ", argument.describe());
  }
  spec->check_values(inputs);
  // A few bytes of input can ask for many of output.
  const Frame frame = scalars_of(signature, inputs);
  for (const Argument &argument : arguments)
    if (argument.role == Role::Output && elements_in(argument.shape_in(frame)) > kMostElements)
      refuse("output '", argument.name, "' would be [", join(argument.shape_in(frame), ", "),
             "], past the limit of 2^30 elements");
}

std::int64_t rows_of(const Signature &signature, const Tensors &inputs) {
  const auto found = inputs.find(signature.lead().name);
  return found == inputs.end() || found->second.shape.empty() ? 0 : found->second.shape.front();
}

Spec spec_that_reads(const Spec &spec, const Tensors &inputs) {
  const std::optional<Shortcut> shortcut = spec->shortcut();
  const auto has_lead = [&](const Spec &one) { return inputs.contains(one->signature().lead().name); };
  return shortcut && has_lead(shortcut->spec) &&
                 shortcut->is_taken(has_lead(spec), rows_of(shortcut->spec->signature(), inputs))
             ? shortcut->spec
             : spec;
}

Frame scalars_of(const Signature &signature, const Tensors &inputs) {
  Frame frame = sized_by(signature, inputs);
  for (const Argument &argument : signature.arguments())
    if (const auto found = inputs.find(argument.name); argument.role == Role::Number && found != inputs.end())
      frame[argument.slot].set(found->second.integer(0));
  signature.complete(frame);
  return frame;
}

Tensors blank_outputs(const Signature &signature, const Tensors &inputs) {
  // Junk shows up an element that was never written.
  constexpr char kJunk = 0x5b;
  const Frame sizes = scalars_of(signature, inputs);
  Tensors outputs;
  for (const Argument &argument : signature.listed()) {
    if (!argument.is_written())
      continue;
    if (const auto held = inputs.find(argument.name); held != inputs.end()) {
      outputs.insert(*held);
      continue;
    }
    Tensor tensor = Tensor::zeros(argument.dtype, argument.shape_in(sizes));
    std::ranges::fill(tensor.bytes, kJunk);
    outputs.emplace(argument.name, std::move(tensor));
  }
  return outputs;
}

void check_sample_size(const Spec &spec, std::int64_t rows) {
  const Signature signature = spec->signature();
  signature.check_rows(rows);
  Frame frame;
  frame[kRowsSlot].set(rows);
  for (const Argument &argument : signature.listed())
    if (elements_in(argument.shape_in(frame)) > kMostElements)
      refuse(rows, " rows would take more than the limit of 2^30 made-up elements in ", argument.name);
}

Tensors sample_inputs(const Spec &spec, std::int64_t rows, Sample sample, std::uint64_t seed) {
  check_sample_size(spec, rows);
  return spec->sample(rows, sample, seed);
}

} // namespace moegen
