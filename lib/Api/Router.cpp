#include "moegen/router.h"

#include "Runtime/Choice.h"
#include "Runtime/Gpu.h"
#include "Runtime/Manifest.h"
#include "Runtime/RouterPlan.h"

namespace moegen {
namespace {

std::shared_ptr<const RouterPlan> prepare(const RouterSpec &spec, int device, const PrepareOptions &options) {
  spec.validate();
  const auto named = options.schedule ? std::optional(parse_legal_schedule(spec, *options.schedule)) : std::nullopt;
  note_in_manifest({spec, named});
  const Gpu gpu(device);
  if (named)
    return std::make_shared<RouterPlan>(spec, gpu, *named);
  return std::make_shared<RouterPlan>(spec, gpu, Chooser(spec).schedules(gpu.model()));
}

} // namespace

Router::Router(const RouterSpec &spec, int device, const PrepareOptions &options)
    : plan_(prepare(spec, device, options)) {}

const RouterSpec &Router::spec() const { return plan_->spec(); }

std::size_t Router::workspace_bytes(std::int64_t max_rows) const { return plan_->workspace_bytes(max_rows); }

void Router::launch(const RouteArgs &args, void *stream) const { plan_->launch(args, stream); }

} // namespace moegen
