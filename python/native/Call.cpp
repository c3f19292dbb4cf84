#include "Call.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include <nanobind/stl/string_view.h>

#include "Cuda/Workspaces.h"
#include "Support/Errors.h"

namespace moegen::python {
namespace {

constexpr std::string_view kWorkspace = "workspace";

[[noreturn]] void refuse_missing(const Argument &argument) {
  refuse(argument.name, " is missing; this spec needs it as ", argument.describe());
}

std::string names_of(std::span<const Argument> arguments) {
  std::string text;
  for (const Argument &argument : arguments)
    text += cat(text.empty() ? "" : ", ", argument.name);
  return text;
}

} // namespace

Call::Call(const Keywords &keywords, const nb::dict &named, bool cpu_allowed)
    : keywords_(keywords), frame_(keywords.signature.usual()) {
  for (const auto [key, value] : named) {
    const auto name = nb::cast<std::string_view>(key);
    if (name == kWorkspace)
      workspace_ = value;
    else if (value.is_none())
      keywords.check_left_out(name);
    else
      given_.at(keywords.index_of(name)) = value;
  }
  find_rows(cpu_allowed);
  for (std::size_t i = 0; i < keywords.named.size(); ++i)
    bind_input(keywords.named[i], given_.at(i));
}

void Call::find_rows(bool cpu_allowed) {
  const Argument &keyword = keywords_.signature.lead();
  lead_name_ = keyword.name;
  lead_ = given_.at(keywords_.index_of(lead_name_));
  if (!lead_.is_valid())
    refuse_missing(keyword);
  lead_view_ = torch_.view(lead_, keyword.name);
  if (device().type != dlpack::kCuda && (!cpu_allowed || device().type != dlpack::kCpu))
    refuse(keyword.name, " is on ", name_of(device()), ", and must be on a CUDA device");
  if (std::cmp_not_equal(lead_view_.rank, keyword.shape.size()))
    refuse(keyword.name, " has the shape [", join(lead_view_.sizes(), ", "), "], and must be ", keyword.describe());
  frame_[kRowsSlot].set(lead_view_.shape[0]);
}

void Call::bind_input(const Argument &argument, nb::handle value) {
  if (!value.is_valid()) {
    if (argument.role != Role::Factor && !argument.is_optional)
      refuse_missing(argument);
  } else if (argument.is_scalar()) {
    bind_scalar(argument, value);
  } else {
    const View view = value.is(lead_) ? lead_view_ : torch_.view(value, argument.name);
    take_sizes(argument, view);
    bind_tensor(argument, value, view);
    if (argument.is_written())
      torch_.note_written(nb::make_tuple(value));
  }
}

void Call::bind_scalar(const Argument &argument, nb::handle value) {
  // A tensor would convert too, by waiting for the device.
  const bool is_number = PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()) || !nb::hasattr(value, "__dlpack__");
  if (argument.role == Role::Factor) {
    double factor = 0;
    if (!is_number || !nb::try_cast(value, factor))
      refuse(argument.name, " must be a float, not ", nb::inst_name(value).c_str());
    frame_[argument.slot].set(static_cast<float>(factor));
  } else {
    std::int64_t number = 0;
    if (!is_number || !nb::try_cast(value, number))
      refuse(argument.name, " must be an int of 64 bits, not ", nb::inst_name(value).c_str());
    frame_[argument.slot].set(number);
  }
}

// For the sizes that the caller has not given, such as table_rows. Says whether the tensor has one.
bool Call::take_sizes(const Argument &argument, const View &view) {
  bool has_one = false;
  for (std::size_t axis = 0; axis < argument.shape.size(); ++axis) {
    const Extent &extent = argument.shape[axis];
    if (!extent.is_size() || extent.slot() == kRowsSlot)
      continue;
    has_one = true;
    if (std::cmp_less(axis, view.rank) && extent.in(frame_) == 0)
      frame_[extent.slot()].set(view.shape[axis]);
  }
  return has_one;
}

bool Call::has_shape(const Argument &argument, const View &view) const {
  return std::ranges::equal(view.sizes(), argument.shape, {}, {},
                            [&](const Extent &extent) { return extent.in(frame_); }) ||
         (view.rank == 0 && argument.is_one_element());
}

void Call::bind_tensor(const Argument &argument, nb::handle tensor, const View &view) {
  if (view.device != device())
    refuse(argument.name, " is on ", name_of(view.device), ", and ", lead_name_, " is on ", name_of(device()));
  const DType held = argument.role == Role::Indices && view.holds(DType::I64) ? DType::I64 : argument.dtype;
  if (!view.holds(held))
    refuse(argument.name, " has the dtype ", nb::str(nb::object(tensor.attr("dtype"))).c_str(), ", and must be ",
           argument.role == Role::Indices ? "i32 or i64" : moegen::name_of(argument.dtype), " for this spec");
  if (!has_shape(argument, view))
    refuse(argument.name, " has the shape [", join(view.sizes(), ", "), "], and must be [",
           join(argument.shape_in(frame_), ", "), ']');
  if (torch_.is_negated(tensor))
    refuse(argument.name, " is a lazily negated view, whose memory holds the opposite values; pass its resolve_neg()");
  bind_strides(argument, view);
  frame_[argument.slot].point(view.start(), size_of(held));
}

// The stride of an axis of length 1 means nothing, and torch leaves any value there.
void Call::bind_strides(const Argument &argument, const View &view) {
  if (view.rank == 0 || std::ranges::count(view.sizes(), 0) > 0)
    return;
  std::int64_t packed = 1; // the stride that an axis has if there are no gaps
  for (int axis = view.rank - 1; axis >= 0; packed *= view.shape[axis--]) {
    const std::int64_t stride = view.shape[axis] > 1 ? view.strides[axis] : packed;
    if (argument.stride && axis == 0 && stride >= packed)
      frame_[argument.stride->slot()].set(stride);
    else if (stride != packed)
      refuse(argument.name, " has the strides [", join(std::span(view.strides, view.rank), ", "), "], and must ",
             argument.stride ? "have contiguous rows that do not overlap" : "be contiguous");
  }
}

nb::tuple Call::bind_outputs(nb::handle out) {
  const std::vector<Argument> &outputs = keywords_.outputs;
  if (out.is_none()) {
    keywords_.signature.complete(frame_);
    auto made = nb::steal<nb::tuple>(PyTuple_New(std::ssize(outputs)));
    for (Py_ssize_t i = 0; const Argument &output : outputs) {
      nb::object tensor = torch_.empty(lead_, device(), output.dtype, output.shape_in(frame_));
      frame_[output.slot].set(torch_.view(tensor, output.name).start());
      PyTuple_SetItem(made.ptr(), i++, tensor.release().ptr());
    }
    return made;
  }

  if ((!nb::isinstance<nb::tuple>(out) && !nb::isinstance<nb::list>(out)) || nb::len(out) != outputs.size())
    refuse("out must be a tuple of (", names_of(outputs), ')');
  const nb::tuple tensors = nb::isinstance<nb::tuple>(out) ? nb::borrow<nb::tuple>(out) : nb::tuple(out);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const View view = torch_.view(tensors[i], outputs[i].name);
    // A buffer may be longer than the least, and then sets the length of later outputs too.
    if (take_sizes(outputs[i], view))
      keywords_.signature.complete(frame_);
    bind_tensor(outputs[i], tensors[i], view);
  }
  torch_.note_written(tensors);
  return tensors;
}

void Call::bind_given_workspace() {
  const View view = torch_.view(workspace_, kWorkspace);
  if (view.device != device())
    refuse(kWorkspace, " is on ", name_of(view.device), ", and ", lead_name_, " is on ", name_of(device()));
  if (view.type != dlpack::Type{dlpack::Code::Unsigned, 8} || view.rank != 1 ||
      (view.shape[0] > 1 && view.strides[0] != 1))
    refuse(kWorkspace, " must be a contiguous vector of torch.uint8");
  const Signature &signature = keywords_.signature;
  frame_[signature.workspace_slot()].set(view.start());
  frame_[signature.workspace_bytes_slot()].set(view.shape[0]);
}

std::shared_ptr<void> Call::bind_workspace(void *stream) {
  const Signature &signature = keywords_.signature;
  signature.check_rows(frame_.rows());
  const std::size_t bytes = signature.workspace_bytes(frame_);
  if (bytes == 0)
    return nullptr;
  if (!workspace_.is_none()) {
    bind_given_workspace();
    return nullptr;
  }
  std::shared_ptr<void> workspace = device().type == dlpack::kCuda
                                        ? cuda::Workspaces::of(device().index).borrow(stream, bytes)
                                        : std::shared_ptr<void>(std::malloc(bytes), std::free);
  frame_[signature.workspace_slot()].set(workspace.get());
  frame_[signature.workspace_bytes_slot()].set(bytes);
  return workspace;
}

} // namespace moegen::python
