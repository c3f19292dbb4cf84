#include "moegen/router.h"

#include "Runtime/Gpu.h"
#include "Runtime/RouterPlan.h"
#include "Spec/Heuristic.h"

namespace moegen {
namespace {

std::shared_ptr<const RouterPlan> prepare(const RouterSpec &spec, int device, const PrepareOptions &options) {
  spec.validate();
  if (options.schedule) {
    const Schedule schedule = parse_legal_schedule(spec, *options.schedule);
    return std::make_shared<RouterPlan>(spec, Gpu(device), schedule);
  }
  return std::make_shared<RouterPlan>(spec, Gpu(device), heuristic_schedules(spec));
}

} // namespace

Router::Router(const RouterSpec &spec, int device, const PrepareOptions &options)
    : plan_(prepare(spec, device, options)) {}

const RouterSpec &Router::spec() const { return plan_->spec(); }

std::size_t Router::workspace_bytes(std::int64_t max_rows) const { return plan_->workspace_bytes(max_rows); }

void Router::launch(const RouteArgs &args, void *stream) const { plan_->launch(args, stream); }

} // namespace moegen
