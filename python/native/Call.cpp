#include "Call.h"

#include <algorithm>
#include <cstdlib>

#include "Cuda/Workspaces.h"
#include "Spec/Binding.h"
#include "Spec/Launches.h"
#include "Spec/Names.h"
#include "Support/Errors.h"

namespace moegen::python {
namespace {

constexpr std::size_t kRowsOffset = offsetof(BoundArgs, given.rows);

// Only the tensors that hold a row for each token, and come first, have one of these names.
bool can_lead(std::string_view name) {
  return name == "logits" || name == "hidden" || name == "ids" || name == "input";
}

std::string handover_note(const AnySpec &spec) {
  if (!router_of(spec) || !gate_of(spec))
    return "";
  return cat(" (up to ", kMostGateRows, " rows it reads hidden and gate_weights, and with more it reads logits)");
}

[[noreturn]] void refuse_missing(const AnySpec &spec, const Argument &argument) {
  refuse(argument.name, " is missing; this spec needs it as ", describe(argument), handover_note(spec));
}

std::string names_of(std::span<const Argument> arguments) {
  std::string text;
  for (const Argument &argument : arguments)
    text += cat(text.empty() ? "" : ", ", argument.name);
  return text;
}

} // namespace

Call::Call(const Signature &signature, const nb::dict &named, bool cpu_allowed)
    : signature_(signature), bound_(signature.usual) {
  for (const auto [key, value] : named) {
    const std::string_view name = nb::borrow<nb::str>(key).c_str();
    if (value.is_none())
      signature.check_left_out(name);
    else
      given_.at(signature.keyword_index(name)) = value;
  }
  find_rows(cpu_allowed);
  const std::span<const Argument> used = signature.arguments.at(bound_.given.rows);
  for (std::size_t i = 0; i < signature.keywords.size(); ++i) {
    const Argument &keyword = signature.keywords[i];
    if (std::ranges::find(used, keyword.offset, &Argument::offset) != used.end())
      bind_input(keyword, given_.at(i));
    else if (given_.at(i).is_valid() && keyword.is_written())
      refuse(keyword.name, " would not be written for ", bound_.given.rows, " rows", handover_note(signature.spec));
  }
}

void Call::find_rows(bool cpu_allowed) {
  for (std::size_t i = 0; i < signature_.keywords.size(); ++i) {
    const Argument &keyword = signature_.keywords[i];
    if (!given_.at(i).is_valid() || !can_lead(keyword.name))
      continue;
    const View view = torch_.view(given_.at(i), keyword.name);
    if (view.device.type != dlpack::kCuda && (!cpu_allowed || view.device.type != dlpack::kCpu))
      refuse(keyword.name, " is on ", name_of(view.device), ", and must be on a CUDA device");
    if (view.rank != 2)
      refuse(keyword.name, " has the shape [", join(view.sizes(), ", "), "], and must be ", describe(keyword));
    if (lead_.is_valid() && view.shape[0] != bound_.given.rows)
      refuse(keyword.name, " has ", view.shape[0], " rows, and ", lead_name_, " has ", bound_.given.rows);
    lead_ = given_.at(i);
    lead_name_ = keyword.name;
    device_ = view.device;
    bound_.given.rows = view.shape[0];
  }
  if (!lead_.is_valid())
    refuse_missing(signature_.spec, signature_.keywords.front());
}

void Call::bind_input(const Argument &argument, nb::handle value) {
  if (!value.is_valid()) {
    if (argument.role == Role::Scalar ? is_given_as_tensor(argument) : !argument.is_optional())
      refuse_missing(signature_.spec, argument);
  } else if (argument.role == Role::Scalar) {
    bind_scalar(argument, value);
  } else {
    const View view = torch_.view(value, argument.name);
    take_size(argument.outer, view, 0);
    if (argument.inner)
      take_size(*argument.inner, view, 1);
    bind_tensor(argument, value, view);
  }
}

void Call::bind_scalar(const Argument &argument, nb::handle value) {
  // A tensor would convert too, by waiting for the device.
  const bool is_number = PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()) || !nb::hasattr(value, "__dlpack__");
  if (argument.dtype == DType::F32) {
    double factor = 0;
    if (!is_number || !nb::try_cast(value, factor))
      refuse(argument.name, " must be a float, not ", nb::inst_name(value).c_str());
    bound_.at<float>(argument.offset) = static_cast<float>(factor);
  } else if (!is_number || !nb::try_cast(value, bound_.at<std::int64_t>(argument.offset))) {
    refuse(argument.name, " must be an int of 64 bits, not ", nb::inst_name(value).c_str());
  }
}

// For sizes such as table_rows, which only a tensor's shape gives.
void Call::take_size(const Extent &extent, const View &view, int axis) {
  if (!extent.name.empty() && extent.offset != kRowsOffset && axis < view.rank)
    bound_.at<std::int64_t>(extent.offset) = view.shape[axis];
}

bool Call::has_shape(const Argument &argument, const View &view) const {
  const std::int64_t outer = argument.outer.in(bound_);
  if (argument.inner)
    return view.rank == 2 && view.shape[0] == outer && view.shape[1] == argument.inner->in(bound_);
  return view.rank == 1 ? view.shape[0] == outer : view.rank == 0 && argument.outer.name.empty() && outer == 1;
}

void Call::bind_tensor(const Argument &argument, nb::handle tensor, const View &view) {
  if (view.device != device_)
    refuse(argument.name, " is on ", name_of(view.device), ", and ", lead_name_, " is on ", name_of(device_));
  const DType held = argument.role == Role::Indices && view.holds(DType::I64) ? DType::I64 : argument.dtype;
  if (!view.holds(held))
    refuse(argument.name, " has the dtype ", nb::str(nb::object(tensor.attr("dtype"))).c_str(), ", and must be ",
           argument.role == Role::Indices ? "i32 or i64" : moegen::name_of(argument.dtype), " for this spec");
  if (!has_shape(argument, view))
    refuse(argument.name, " has the shape [", join(view.sizes(), ", "), "], and must be [",
           join(argument.shape(bound_), ", "), ']');
  if (torch_.is_negated(tensor))
    refuse(argument.name, " is a lazily negated view, whose memory holds the opposite values; pass its resolve_neg()");
  bind_strides(argument, view);
  argument.point(bound_, view.start(), held);
}

// The stride of an axis of length 1 means nothing, and torch leaves any value there.
void Call::bind_strides(const Argument &argument, const View &view) {
  if (view.rank == 0 || std::ranges::count(view.sizes(), 0) > 0)
    return;
  const std::int64_t width = view.sizes().back();
  const std::int64_t pitch = view.rank == 2 && view.shape[0] > 1 ? view.strides[0] : width;
  if ((width > 1 && view.strides[view.rank - 1] != 1) || (argument.stride ? pitch < width : pitch != width))
    refuse(argument.name, " has the strides [", join(std::span(view.strides, view.rank), ", "), "], and must ",
           argument.stride ? "have contiguous rows that do not overlap" : "be contiguous");
  if (argument.stride)
    bound_.at<std::int64_t>(argument.stride->offset) = pitch;
}

nb::tuple Call::bind_outputs(nb::handle out) {
  const std::vector<Argument> &outputs = signature_.outputs;
  if (out.is_none()) {
    complete_sizes(signature_.spec, signature_.arguments.at(bound_.given.rows), bound_);
    nb::list made;
    for (const Argument &output : outputs) {
      const nb::object tensor = torch_.empty(lead_, output.dtype, output.shape(bound_));
      output.point(bound_, torch_.view(tensor, output.name).start(), output.dtype);
      made.append(tensor);
    }
    return nb::tuple(made);
  }

  if ((!nb::isinstance<nb::tuple>(out) && !nb::isinstance<nb::list>(out)) || nb::len(out) != outputs.size())
    refuse("out must be a tuple of (", names_of(outputs), ')');
  const nb::tuple tensors = nb::isinstance<nb::tuple>(out) ? nb::borrow<nb::tuple>(out) : nb::tuple(out);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const View view = torch_.view(tensors[i], outputs[i].name);
    // A longer buffer than the least is allowed, and sets the length of the next output too.
    if (outputs[i].name == "sorted_ids") {
      if (bound_.given.sort.sorted_length == 0)
        take_size(outputs[i].outer, view, 0);
      blaming("sorted_ids",
              [&] { complete_sizes(signature_.spec, signature_.arguments.at(bound_.given.rows), bound_); });
    }
    bind_tensor(outputs[i], tensors[i], view);
  }
  torch_.note_written(tensors);
  return tensors;
}

std::shared_ptr<void> Call::bind_workspace(void *stream) {
  check_rows(signature_.spec, bound_.given.rows);
  const std::size_t bytes = workspace_bytes(signature_.spec, bound_.given.rows);
  if (bytes == 0)
    return nullptr;
  std::shared_ptr<void> workspace = device_.type == dlpack::kCuda
                                        ? cuda::Workspaces::of(device_.index).borrow(stream, bytes)
                                        : std::shared_ptr<void>(std::malloc(bytes), std::free);
  bound_.given.workspace = workspace.get();
  bound_.given.workspace_bytes = bytes;
  return workspace;
}

} // namespace moegen::python
