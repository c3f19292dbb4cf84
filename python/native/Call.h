// From the values of one Python call to a launch's arguments. Here dtypes, devices, shapes and strides are checked.
#pragma once

#include <array>
#include <memory>

#include "Keywords.h"
#include "Torch.h"

namespace moegen::python {

class Call {
public:
  // `named` holds the inputs, and None stands for one that is left out. It and `keywords` must outlive the call.
  Call(const Keywords &keywords, const nb::dict &named, bool cpu_allowed);

  // Checks `out`, or allocates the outputs if it is None.
  nb::tuple bind_outputs(nb::handle out);
  // The result must be held until the launch is queued on `stream`.
  std::shared_ptr<void> bind_workspace(void *stream);

  [[nodiscard]] Frame &frame() { return frame_; }
  [[nodiscard]] dlpack::Device device() const { return lead_view_.device; }

private:
  void find_rows(bool cpu_allowed);
  void bind_input(const Argument &argument, nb::handle value);
  void bind_scalar(const Argument &argument, nb::handle value);
  void bind_tensor(const Argument &argument, nb::handle tensor, const View &view);
  void bind_strides(const Argument &argument, const View &view);
  void bind_given_workspace();
  bool take_sizes(const Argument &argument, const View &view);
  [[nodiscard]] bool has_shape(const Argument &argument, const View &view) const;

  const Keywords &keywords_;
  const Torch &torch_ = Torch::instance();
  std::array<nb::handle, kMostArguments> given_ = {}; // in the keywords' order
  nb::handle workspace_ = Py_None;
  Frame frame_;
  // The tensor that sets the row count and the device.
  nb::handle lead_;
  View lead_view_ = {};
  std::string_view lead_name_;
};

} // namespace moegen::python
