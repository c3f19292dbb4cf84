// The gate, from C++ and from C.
#include "moegen/gate.h"

#include "Api/CFace.h"
#include "Kinds/Gate/Spec.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct moegen_gate : moegen::Prepared {};

namespace moegen {
namespace {

template <class Args> std::vector<Member> members() {
  const Args args = {};
  return {
      MOEGEN_MEMBER(rows),        MOEGEN_MEMBER(hidden),    MOEGEN_MEMBER(hidden_stride),   MOEGEN_MEMBER(gate_weights),
      MOEGEN_MEMBER(gate_logits), MOEGEN_MEMBER(workspace), MOEGEN_MEMBER(workspace_bytes), MOEGEN_MEMBER(gate_bias)};
}

} // namespace

template <> std::vector<Member> members_of<GateArgs>() { return members<GateArgs>(); }

Gate::Gate(const GateSpec &spec, int device, const PrepareOptions &options)
    : prepared_(prepare_face(spec, device, options, members_of<GateArgs>())) {}
const GateSpec &Gate::spec() const { return *prepared_->plan().spec().as<GateSpec>(); }
std::int64_t Gate::gate_rows() const { return few_gate_rows(prepared_->plan().signature()); }
std::size_t Gate::workspace_bytes(std::int64_t max_rows) const { return prepared_->plan().workspace_bytes(max_rows); }
void Gate::launch(const GateArgs &args, void *stream) const { prepared_->launch(&args, stream); }

void tune(const GateSpec &spec, int device, const TuneOptions &options) { tune_face(spec, device, options); }

} // namespace moegen

using namespace moegen;

moegen_status moegen_gate_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                  moegen_gate **gate) {
  return prepare_handle(gate_kind(), spec, device, options, members<moegen_gate_args>, gate, "gate");
}

int64_t moegen_gate_rows(const moegen_gate *gate) {
  return gate == nullptr ? 0 : few_gate_rows(gate->plan().signature());
}

moegen_status moegen_gate_workspace_bytes(const moegen_gate *gate, int64_t max_rows, size_t *bytes) {
  return handle_workspace_bytes(gate, "gate", max_rows, bytes);
}

moegen_status moegen_gate_launch(const moegen_gate *gate, const moegen_gate_args *args, void *stream) {
  return launch_handle(gate, "gate", args, stream);
}

void moegen_gate_destroy(moegen_gate *gate) { delete gate; }
