// From the values of one Python call to a launch's arguments. Here dtypes, devices, shapes and strides are checked.
#pragma once

#include <array>
#include <memory>

#include "Signature.h"
#include "Torch.h"

namespace moegen::python {

class Call {
public:
  // `named` holds the inputs, and None stands for one that is left out. It and `signature` must outlive the call.
  Call(const Signature &signature, const nb::dict &named, bool cpu_allowed);

  // Checks `out`, or allocates the outputs if it is None.
  nb::tuple bind_outputs(nb::handle out);
  // The result must be held until the launch is queued on `stream`.
  std::shared_ptr<void> bind_workspace(void *stream);

  [[nodiscard]] const BoundArgs &bound() const { return bound_; }
  [[nodiscard]] dlpack::Device device() const { return device_; }

private:
  static constexpr std::size_t kMostKeywords = 48;

  void find_rows(bool cpu_allowed);
  void bind_input(const Argument &argument, nb::handle value);
  void bind_scalar(const Argument &argument, nb::handle value);
  void bind_tensor(const Argument &argument, nb::handle tensor, const View &view);
  void bind_strides(const Argument &argument, const View &view);
  void take_size(const Extent &extent, const View &view, int axis);
  [[nodiscard]] bool has_shape(const Argument &argument, const View &view) const;

  const Signature &signature_;
  const Torch &torch_ = Torch::instance();
  std::array<nb::handle, kMostKeywords> given_ = {}; // by the signature's keywords
  BoundArgs bound_;
  // The tensor that sets the row count and the device.
  nb::handle lead_;
  std::string_view lead_name_;
  dlpack::Device device_ = {};
};

} // namespace moegen::python
