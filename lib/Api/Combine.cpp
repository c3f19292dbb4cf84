// The combine, from C++ and from C.
#include "moegen/combine.h"

#include "Api/CFace.h"
#include "Kinds/Combine/Spec.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct moegen_combine : moegen::Prepared {};

namespace moegen {
namespace {

template <class Args> std::vector<Member> members() {
  const Args args = {};
  return {MOEGEN_MEMBER(rows),         MOEGEN_MEMBER(expert_outputs), MOEGEN_MEMBER(sorted_rows),
          MOEGEN_MEMBER(positions),    MOEGEN_MEMBER(weights),        MOEGEN_MEMBER(shared_output),
          MOEGEN_MEMBER(shared_gate),  MOEGEN_MEMBER(combined),       MOEGEN_MEMBER(residual),
          MOEGEN_MEMBER(norm_weights), MOEGEN_MEMBER(normed),         MOEGEN_MEMBER(new_residual),
          MOEGEN_MEMBER(quantized),    MOEGEN_MEMBER(scales),         MOEGEN_MEMBER(tensor_scale),
          MOEGEN_MEMBER(norm_epsilon), MOEGEN_MEMBER(scale)};
}

} // namespace

template <> std::vector<Member> members_of<CombineArgs>() { return members<CombineArgs>(); }

Combine::Combine(const CombineSpec &spec, int device, const PrepareOptions &options)
    : prepared_(prepare_face(spec, device, options, members_of<CombineArgs>())) {}
const CombineSpec &Combine::spec() const { return *prepared_->plan().spec().as<CombineSpec>(); }
void Combine::launch(const CombineArgs &args, void *stream) const { prepared_->launch(&args, stream); }

void tune(const CombineSpec &spec, int device, const TuneOptions &options) { tune_face(spec, device, options); }

} // namespace moegen

using namespace moegen;

moegen_status moegen_combine_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                     moegen_combine **combine) {
  return prepare_handle(combine_kind(), spec, device, options, members<moegen_combine_args>, combine, "combine");
}

moegen_status moegen_combine_launch(const moegen_combine *combine, const moegen_combine_args *args, void *stream) {
  return launch_handle(combine, "combine", args, stream);
}

void moegen_combine_destroy(moegen_combine *combine) { delete combine; }
