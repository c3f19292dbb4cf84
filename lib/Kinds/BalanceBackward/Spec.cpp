#include "Kinds/BalanceBackward/Spec.h"

#include "Support/Text.h"

namespace moegen {

// The fields' table reads the struct as its base.
static_assert(sizeof(BalanceSpec) == sizeof(BalanceBackwardSpec));

const Kind &balance_backward_kind() {
  static const Kind kind = {.name = "balance_backward",
                            .fields = balance_kind().fields,
                            .blank = BalanceBackwardSpec(),
                            .dtype_field = "logits_dtype"};
  return kind;
}

std::shared_ptr<const Definition> define(const BalanceBackwardSpec &spec) {
  return std::make_shared<BalanceBackwardDefinition>(spec);
}

Signature BalanceBackwardDefinition::signature() const {
  Signature signature = balance_inputs(spec());
  signature.add({"prob_sum_grads", Role::Input, DType::F32, {spec().sequences, spec().experts}});
  signature.add_if(spec().z_loss, {"z_sum_grads", Role::Input, DType::F32, {spec().sequences}});
  signature.add({"logit_grads", Role::Output, spec().logits_dtype, {Extent::rows(), spec().experts}});
  signature.finish();
  return signature;
}

std::vector<Step> BalanceBackwardDefinition::explain() const {
  return {{"gradient", cat("of every logit, through ", spec().score, " over the row's sum",
                           spec().z_loss ? ", and logsumexp squared" : "")}};
}

std::string BalanceBackwardDefinition::kernel_name() const { return cat("moe_balance_backward_e", spec().experts); }

} // namespace moegen
