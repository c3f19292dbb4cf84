#include "moegen/tune.h"

#include "Support/Memory.h"
#include "Tuning/Tuner.h"

namespace moegen {
namespace {

void tune_any(const AnySpec &spec, int device, const TuneOptions &options) {
  validate(spec);
  check_tune_options(spec, options);
  within_memory([&] { tune_spec(spec, Gpu(device), options); });
}

} // namespace

void tune(const RouterSpec &spec, int device, const TuneOptions &options) { tune_any(spec, device, options); }
void tune(const GateSpec &spec, int device, const TuneOptions &options) { tune_any(spec, device, options); }
void tune(const SortSpec &spec, int device, const TuneOptions &options) { tune_any(spec, device, options); }
void tune(const ActivationSpec &spec, int device, const TuneOptions &options) { tune_any(spec, device, options); }

} // namespace moegen
