// The activation, from C++ and from C.
#include "moegen/activation.h"

#include "Api/CFace.h"
#include "Kinds/Activation/Spec.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct moegen_activation : moegen::Prepared {};

namespace moegen {
namespace {

template <class Args> std::vector<Member> members() {
  const Args args = {};
  return {MOEGEN_MEMBER(rows),     MOEGEN_MEMBER(input),         MOEGEN_MEMBER(input_stride),
          MOEGEN_MEMBER(output),   MOEGEN_MEMBER(output_stride), MOEGEN_MEMBER(valid_rows),
          MOEGEN_MEMBER(limit),    MOEGEN_MEMBER(alpha),         MOEGEN_MEMBER(beta),
          MOEGEN_MEMBER(gate_cap), MOEGEN_MEMBER(up_cap),        MOEGEN_MEMBER(m_indices),
          MOEGEN_MEMBER(counts),   MOEGEN_MEMBER(scales),        MOEGEN_MEMBER(tensor_scale)};
}

} // namespace

template <> std::vector<Member> members_of<ActivationArgs>() { return members<ActivationArgs>(); }

Activation::Activation(const ActivationSpec &spec, int device, const PrepareOptions &options)
    : prepared_(prepare_face(spec, device, options, members_of<ActivationArgs>())) {}
const ActivationSpec &Activation::spec() const { return *prepared_->plan().spec().as<ActivationSpec>(); }
void Activation::launch(const ActivationArgs &args, void *stream) const { prepared_->launch(&args, stream); }

void tune(const ActivationSpec &spec, int device, const TuneOptions &options) { tune_face(spec, device, options); }

} // namespace moegen

using namespace moegen;

moegen_status moegen_activation_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                        moegen_activation **activation) {
  return prepare_handle(activation_kind(), spec, device, options, members<moegen_activation_args>, activation,
                        "activation");
}

moegen_status moegen_activation_launch(const moegen_activation *activation, const moegen_activation_args *args,
                                       void *stream) {
  return launch_handle(activation, "activation", args, stream);
}

void moegen_activation_destroy(moegen_activation *activation) { delete activation; }
