#include "Kernel.h"

#include "Call.h"
#include "Kernel/Scheduling.h"
#include "Runtime/Prepare.h"
#include "StandIn.h"
#include "Support/Errors.h"
#include "Tuning/Tuner.h"

namespace moegen::python {

Kernel::Kernel(const Spec &spec, PrepareOptions options) : keywords_(spec), options_(std::move(options)) {
  if (options_.schedule)
    parse_legal_schedule(spec, *options_.schedule);
}

std::shared_ptr<const Plan> Kernel::plan(int device) {
  if (const auto found = plans_.find(device); found != plans_.end())
    return found->second;
  if (Torch::instance().is_capturing(device))
    refuse("this ", keywords_.spec->kind().name, " is not prepared on cuda:", device,
           ", and cannot be during a CUDA graph capture. Call its prepare(), or run it once, before the capture");
  std::shared_ptr<const Plan> made;
  {
    const nb::gil_scoped_release others_may_run;
    made = prepare(keywords_.spec, device, options_);
  }
  return plans_.try_emplace(device, made).first->second;
}

void Kernel::tune(int device, const TuneOptions &options) {
  check_tune_options(keywords_.spec, options);
  if (Torch::instance().is_capturing(device))
    refuse("tune() cannot run during a CUDA graph capture");
  std::shared_ptr<const Plan> tuned;
  {
    const nb::gil_scoped_release others_may_run;
    tune_spec(keywords_.spec, Gpu(device), options);
    tuned = prepare(keywords_.spec, device, options_);
  }
  plans_[device] = tuned;
}

nb::tuple Kernel::launch(const nb::dict &named, nb::handle out) {
  Call call(keywords_, named, cpu_allowed_);
  const bool on_gpu = call.device().type == dlpack::kCuda;
  const std::shared_ptr<const Plan> prepared = on_gpu ? plan(call.device().index) : nullptr;
  nb::tuple outputs = call.bind_outputs(out);
  void *const stream = on_gpu ? Torch::instance().current_stream(call.device()) : nullptr;
  const bool needs_workspace = !on_gpu || prepared->uses_workspace(call.frame().rows());
  const std::shared_ptr<void> workspace = needs_workspace ? call.bind_workspace(stream) : nullptr;
  if (on_gpu) {
    // The driver blocks when the stream's queue is full.
    const nb::gil_scoped_release others_may_run;
    prepared->launch(call.frame(), stream, needs_workspace);
  } else {
    stand_in_for_launch(keywords_, call.frame());
  }
  return outputs;
}

nb::object Kernel::launch_if_plain(const nb::dict &named, nb::handle out) {
  const Torch &torch = Torch::instance();
  const bool grad_enabled = torch.grad_enabled();
  for (const auto [name, value] : named)
    if (torch.needs_dispatcher(value, grad_enabled))
      return nb::none();
  if (!nb::isinstance<nb::tuple>(out))
    return nb::isinstance<nb::list>(out) ? launch_if_plain(named, nb::tuple(out)) : launch(named, out);
  // By index, since Python's iterator costs as much as a tensor's checks.
  for (Py_ssize_t i = 0; i < PyTuple_Size(out.ptr()); ++i)
    if (torch.needs_dispatcher(PyTuple_GetItem(out.ptr(), i), grad_enabled))
      return nb::none();
  return launch(named, out);
}

nb::tuple Kernel::reference(const nb::dict &named) const {
  Call call(keywords_, named, /*cpu_allowed=*/true);
  if (call.device().type != dlpack::kCpu)
    refuse("the reference takes tensors on the CPU");
  nb::tuple outputs = call.bind_outputs(nb::none());
  const std::shared_ptr<void> workspace = call.bind_workspace(nullptr);
  stand_in_for_launch(keywords_, call.frame());
  return outputs;
}

} // namespace moegen::python
