// The norm, from C++ and from C.
#include "moegen/norm.h"

#include "Api/CFace.h"
#include "Kinds/Norm/Spec.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct moegen_norm : moegen::Prepared {};

namespace moegen {
namespace {

template <class Args> std::vector<Member> members() {
  const Args args = {};
  return {MOEGEN_MEMBER(rows),         MOEGEN_MEMBER(hidden),       MOEGEN_MEMBER(hidden_stride),
          MOEGEN_MEMBER(residual),     MOEGEN_MEMBER(norm_weights), MOEGEN_MEMBER(normed),
          MOEGEN_MEMBER(new_residual), MOEGEN_MEMBER(quantized),    MOEGEN_MEMBER(scales),
          MOEGEN_MEMBER(tensor_scale), MOEGEN_MEMBER(norm_epsilon)};
}

} // namespace

template <> std::vector<Member> members_of<NormArgs>() { return members<NormArgs>(); }

Norm::Norm(const NormSpec &spec, int device, const PrepareOptions &options)
    : prepared_(prepare_face(spec, device, options, members_of<NormArgs>())) {}
const NormSpec &Norm::spec() const { return *prepared_->plan().spec().as<NormSpec>(); }
void Norm::launch(const NormArgs &args, void *stream) const { prepared_->launch(&args, stream); }

void tune(const NormSpec &spec, int device, const TuneOptions &options) { tune_face(spec, device, options); }

} // namespace moegen

using namespace moegen;

moegen_status moegen_norm_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                  moegen_norm **norm) {
  return prepare_handle(norm_kind(), spec, device, options, members<moegen_norm_args>, norm, "norm");
}

moegen_status moegen_norm_launch(const moegen_norm *norm, const moegen_norm_args *args, void *stream) {
  return launch_handle(norm, "norm", args, stream);
}

void moegen_norm_destroy(moegen_norm *norm) { delete norm; }
