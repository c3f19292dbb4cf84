#include "Runtime/Prepare.h"

#include "Runtime/Choice.h"
#include "Runtime/Gpu.h"
#include "Runtime/Manifest.h"

namespace moegen {

std::shared_ptr<const Plan> prepare(const AnySpec &spec, int device, const PrepareOptions &options) {
  validate(spec);
  const auto named = options.schedule ? std::optional(parse_legal_schedule(spec, *options.schedule)) : std::nullopt;
  note_in_manifest({spec, named});
  const Gpu gpu(device);
  return std::make_shared<Plan>(spec, gpu, named ? in_every_bucket(*named) : Chooser(spec).schedules(gpu.model()));
}

} // namespace moegen
