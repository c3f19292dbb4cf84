// The four public faces of a plan.
#include "Runtime/Prepare.h"
#include "Support/Memory.h"
#include "moegen/moegen.h"

namespace moegen {
namespace {

std::shared_ptr<const Plan> plan_of(const AnySpec &spec, int device, const PrepareOptions &options) {
  return within_memory([&] { return prepare(spec, device, options); });
}

} // namespace

Router::Router(const RouterSpec &spec, int device, const PrepareOptions &options)
    : plan_(plan_of(spec, device, options)) {}
const RouterSpec &Router::spec() const { return std::get<RouterSpec>(plan_->spec()); }
std::int64_t Router::gate_rows() const { return spec().hidden_size > 0 ? kMostGateRows : 0; }
std::size_t Router::workspace_bytes(std::int64_t max_rows) const { return plan_->workspace_bytes(max_rows); }
void Router::launch(const RouteArgs &args, void *stream) const { plan_->launch(args, stream); }

Gate::Gate(const GateSpec &spec, int device, const PrepareOptions &options) : plan_(plan_of(spec, device, options)) {}
const GateSpec &Gate::spec() const { return std::get<GateSpec>(plan_->spec()); }
std::int64_t Gate::gate_rows() const { return most_rows(plan_->spec()); }
std::size_t Gate::workspace_bytes(std::int64_t max_rows) const { return plan_->workspace_bytes(max_rows); }
void Gate::launch(const GateArgs &args, void *stream) const { plan_->launch(args, stream); }

Sorter::Sorter(const SortSpec &spec, int device, const PrepareOptions &options)
    : plan_(plan_of(spec, device, options)) {}
const SortSpec &Sorter::spec() const { return std::get<SortSpec>(plan_->spec()); }
std::size_t Sorter::workspace_bytes(std::int64_t max_rows) const { return plan_->workspace_bytes(max_rows); }
void Sorter::launch(const SortArgs &args, void *stream) const { plan_->launch(args, stream); }

Activation::Activation(const ActivationSpec &spec, int device, const PrepareOptions &options)
    : plan_(plan_of(spec, device, options)) {}
const ActivationSpec &Activation::spec() const { return std::get<ActivationSpec>(plan_->spec()); }
void Activation::launch(const ActivationArgs &args, void *stream) const { plan_->launch(args, stream); }

} // namespace moegen
