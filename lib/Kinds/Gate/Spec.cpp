#include "Kinds/Gate/Spec.h"

#include "Kernel/Fields.h"
#include "Kinds/Gate/Order.h"
#include "Kinds/Rows/Definition.h"

namespace moegen {

const Kind &gate_kind() {
  static const Kind kind = {
      .name = "gate",
      .fields = {required(field<&GateSpec::experts>("experts")), required(field<&GateSpec::hidden_size>("hidden_size")),
                 field<&GateSpec::hidden_dtype>("hidden_dtype"), field<&GateSpec::gate_dtype>("gate_dtype"),
                 field<&GateSpec::logits_dtype>("logits_dtype"), field<&GateSpec::pdl>("pdl"),
                 field<&GateSpec::constant_tables>("constant_tables"), field<&GateSpec::gate_bias>("gate_bias"),
                 field<&GateSpec::batch_invariant>("batch_invariant")},
      .blank = GateSpec(),
      .dtype_field = "logits_dtype"};
  return kind;
}

std::shared_ptr<const Definition> define(const GateSpec &spec) { return std::make_shared<GateDefinition>(spec); }

const Kind &GateDefinition::kind() const { return gate_kind(); }

void GateDefinition::validate() const {
  const GateSpec &gate = spec();
  check_range("experts", gate.experts, 1, kMostExperts);
  check_range("hidden_size", gate.hidden_size, 8, 1 << 20);
  if (gate.hidden_size % 8 != 0)
    refuse("hidden_size must be a multiple of 8, not ", gate.hidden_size);
  check_float("hidden_dtype", gate.hidden_dtype);
  check_float("gate_dtype", gate_dtype(gate));
  if (gate_dtype(gate) != gate.hidden_dtype && gate_dtype(gate) != DType::F32 && gate.hidden_dtype != DType::F32)
    refuse("gate_dtype must be f32 or the hidden_dtype, ", name_of(gate.hidden_dtype), ", not ",
           name_of(gate_dtype(gate)));
  check_float("logits_dtype", gate.logits_dtype);
}

Spec GateDefinition::of_kernels() const {
  GateSpec plain = spec();
  if (plain.gate_dtype == plain.hidden_dtype)
    plain.gate_dtype.reset();
  return plain;
}

Spec GateDefinition::resolved() const {
  GateSpec whole = spec();
  whole.gate_dtype = gate_dtype(whole);
  return whole;
}

void add_gate_arguments(Signature &signature, const GateSpec &spec, bool alone) {
  signature.add(hidden_argument(spec.hidden_dtype, spec.hidden_size));
  signature.add({.name = "gate_weights",
                 .role = Role::Input,
                 .dtype = gate_dtype(spec),
                 .shape = {spec.experts, spec.hidden_size},
                 .is_cold = true});
  signature.add_if(spec.gate_bias, {"gate_bias", Role::Input, DType::F32, {spec.experts}});
  signature.add({.name = "gate_logits",
                 .role = Role::Output,
                 .dtype = spec.logits_dtype,
                 .shape = {Extent::rows(), spec.experts},
                 .is_optional = !alone});
}

Signature GateDefinition::signature() const {
  Signature signature(kMostTokens);
  add_gate_arguments(signature, spec(), /*alone=*/true);
  signature.finish(gate_workspace_bytes(spec()));
  return signature;
}

Step gate_step(const GateSpec &spec) {
  return {"gate", cat(spec.hidden_size, ' ', name_of(spec.hidden_dtype), " states times ", name_of(gate_dtype(spec)),
                      " weights", spec.gate_bias ? ", plus a bias" : "",
                      spec.batch_invariant ? ", in one order at any row count" : "")};
}

std::vector<Step> GateDefinition::explain() const { return {gate_step(spec())}; }

} // namespace moegen
