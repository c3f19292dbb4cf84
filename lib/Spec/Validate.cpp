// The one place where a spec is judged.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

void check_range(std::string_view field, int value, int lowest, int highest) {
  if (value < lowest || value > highest)
    refuse(field, " must be from ", lowest, " to ", highest, ", not ", value);
}

void check_f32(std::string_view field, double value) {
  if (!std::isfinite(value) || std::abs(value) > FLT_MAX)
    refuse(field, " must be a finite f32, not ", value);
}

template <class Enum> void check_known(std::string_view field, Enum value) {
  if (static_cast<std::size_t>(value) >= kNames<Enum>.size())
    refuse(field, " must be one of ", join(kNames<Enum>, ", "));
}

void check_built(const RouterSpec &spec) {
  const auto unbuilt = [](bool used, std::string_view feature) {
    if (used)
      refuse(feature, " is not supported yet");
  };
  unbuilt(spec.logit_bias, "logit_bias");
  unbuilt(spec.logit_scale != 1, "logit_scale");
  unbuilt(spec.softcap != 0, "softcap");
  unbuilt(spec.bias == Bias::Logit, "bias: logit");
  unbuilt(spec.vl_bias == VlBias::Mask, "vl_bias: mask");
  unbuilt(spec.select != Select::TopK, cat("select: ", name_of(spec.select)));
  unbuilt(spec.expert_scale, "expert_scale");
  unbuilt(spec.shared_experts != 0, "shared_experts");
  unbuilt(spec.shared_weight != 1, "shared_weight");
  unbuilt(shared_id(spec) != spec.experts, "shared_id");
  unbuilt(spec.shared_relative, "shared_relative");
  unbuilt(spec.remap != Remap::None, "remap");
  unbuilt(spec.count_load, "count_load");
  unbuilt(spec.packed, "packed");
  if (!is_built_in(spec.score))
    refuse("score must be softmax, sigmoid or sqrtsoftplus, not ", quote(spec.score),
           "; expressions are not supported yet");
}

void check_groups(const RouterSpec &spec) {
  check_range("groups", spec.groups, 1, spec.experts);
  if (spec.experts % spec.groups != 0)
    refuse("groups (", spec.groups, ") must divide experts (", spec.experts, ")");
  check_range("groups_kept", groups_kept(spec), 1, spec.groups);
  check_range("group_top", group_top(spec), 1, kMostExperts);
  const int kept = spec.experts / spec.groups * groups_kept(spec);
  if (spec.top_k > kept)
    refuse("top_k (", spec.top_k, ") is more than the ", kept, " experts that groups_kept leaves");
}

void check_dtypes(const RouterSpec &spec) {
  if (!is_float(spec.logits_dtype))
    refuse("logits_dtype must be f32, bf16 or f16, not ", name_of(spec.logits_dtype));
  if (!is_float(spec.weights_dtype))
    refuse("weights_dtype must be f32, bf16 or f16, not ", name_of(spec.weights_dtype));
  if (spec.ids_dtype != DType::I32 && spec.ids_dtype != DType::U32 && spec.ids_dtype != DType::I64)
    refuse("ids_dtype must be i32, u32 or i64, not ", name_of(spec.ids_dtype));
}

} // namespace

void RouterSpec::validate() const {
  check_range("experts", experts, 1, kMostExperts);
  check_range("top_k", top_k, 1, std::min(experts, kMostTopK));
  check_known("bias", bias);
  check_known("vl_bias", vl_bias);
  check_known("guard", guard);
  check_built(*this);
  if (vl_bias != VlBias::None && bias == Bias::None)
    refuse("vl_bias needs a bias, which is none");
  check_groups(*this);
  check_f32("epsilon", epsilon);
  if (epsilon < 0)
    refuse("epsilon must not be negative, and is ", epsilon);
  check_f32("scale", scale);
  check_range("padding_id", padding_id, -1, 0);
  check_dtypes(*this);
}

} // namespace moegen
