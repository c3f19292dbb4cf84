#ifndef MOEGEN_TUNE_H
#define MOEGEN_TUNE_H

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "moegen/activation.h"
#include "moegen/gate.h"
#include "moegen/sort.h"
#include "moegen/spec.h"

namespace moegen {

struct TuneOptions {
  std::vector<std::int64_t> rows = {};                 // at most one for each bucket; default: every bucket
  std::optional<double> budget_seconds = std::nullopt; // after which no more candidates are tried
  std::function<void(const std::string &)> progress = nullptr;
};

// Times the spec's schedules on CUDA device `device`, which should be idle, and saves the fastest as tuning records.
// Kernels that are prepared afterwards use them. It takes seconds, and synchronises the device.
MOEGEN_EXPORT void tune(const RouterSpec &spec, int device, const TuneOptions &options = {});
MOEGEN_EXPORT void tune(const GateSpec &spec, int device, const TuneOptions &options = {});
MOEGEN_EXPORT void tune(const SortSpec &spec, int device, const TuneOptions &options = {});
MOEGEN_EXPORT void tune(const ActivationSpec &spec, int device, const TuneOptions &options = {});

} // namespace moegen

#endif
