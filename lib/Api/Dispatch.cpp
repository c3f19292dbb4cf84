// The dispatch, from C++ and from C.
#include "moegen/dispatch.h"

#include "Api/CFace.h"
#include "Kinds/Dispatch/Spec.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct moegen_dispatch : moegen::Prepared {};

namespace moegen {
namespace {

template <class Args> std::vector<Member> members() {
  const Args args = {};
  return {MOEGEN_MEMBER(rows),        MOEGEN_MEMBER(hidden),      MOEGEN_MEMBER(hidden_stride),
          MOEGEN_MEMBER(positions),   MOEGEN_MEMBER(sorted_rows), MOEGEN_MEMBER(m_indices),
          MOEGEN_MEMBER(counts),      MOEGEN_MEMBER(dispatched),  MOEGEN_MEMBER(scales),
          MOEGEN_MEMBER(tensor_scale)};
}

} // namespace

template <> std::vector<Member> members_of<DispatchArgs>() { return members<DispatchArgs>(); }

Dispatch::Dispatch(const DispatchSpec &spec, int device, const PrepareOptions &options)
    : prepared_(prepare_face(spec, device, options, members_of<DispatchArgs>())) {}
const DispatchSpec &Dispatch::spec() const { return *prepared_->plan().spec().as<DispatchSpec>(); }
void Dispatch::launch(const DispatchArgs &args, void *stream) const { prepared_->launch(&args, stream); }

void tune(const DispatchSpec &spec, int device, const TuneOptions &options) { tune_face(spec, device, options); }

} // namespace moegen

using namespace moegen;

moegen_status moegen_dispatch_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                      moegen_dispatch **dispatch) {
  return prepare_handle(dispatch_kind(), spec, device, options, members<moegen_dispatch_args>, dispatch, "dispatch");
}

moegen_status moegen_dispatch_launch(const moegen_dispatch *dispatch, const moegen_dispatch_args *args, void *stream) {
  return launch_handle(dispatch, "dispatch", args, stream);
}

void moegen_dispatch_destroy(moegen_dispatch *dispatch) { delete dispatch; }
