#include "moegen/tune.h"

#include "Tuning/Tuner.h"

namespace moegen {

void tune(const RouterSpec &spec, int device, const TuneOptions &options) {
  spec.validate();
  check_tune_options(options);
  tune_router(spec, Gpu(device), options);
}

} // namespace moegen
