// A spec of any kind, with its plan on each device where it has been prepared. The GIL guards it.
#pragma once

#include <map>
#include <memory>

#include "Keywords.h"
#include "Runtime/Plan.h"
#include "Torch.h"
#include "moegen/tune.h"

namespace moegen::python {

class Kernel {
public:
  Kernel(const Spec &spec, PrepareOptions options);

  // For tests without a GPU: CPU tensors are then checked as usual, and go to the float64 reference.
  static void allow_cpu(bool allowed) { cpu_allowed_ = allowed; }
  static bool cpu_allowed() { return cpu_allowed_; }

  [[nodiscard]] const Keywords &keywords() const { return keywords_; }
  [[nodiscard]] const PrepareOptions &options() const { return options_; }

  std::shared_ptr<const Plan> plan(int device);
  void tune(int device, const TuneOptions &options);

  // Gives the outputs.
  nb::tuple launch(const nb::dict &named, nb::handle out);
  // The same, or None, with nothing done, if the call has to go through torch's dispatcher.
  nb::object launch_if_plain(const nb::dict &named, nb::handle out);
  // What the float64 reference gives for CPU tensors.
  [[nodiscard]] nb::tuple reference(const nb::dict &named) const;

private:
  static inline bool cpu_allowed_ = false;

  Keywords keywords_;
  PrepareOptions options_;
  std::map<int, std::shared_ptr<const Plan>> plans_;
};

} // namespace moegen::python
