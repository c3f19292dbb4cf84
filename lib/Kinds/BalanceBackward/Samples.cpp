// Made-up inputs for the backward pass of a router's losses.
#include "Check/Dice.h"
#include "Kinds/BalanceBackward/Spec.h"

namespace moegen {

Tensors BalanceBackwardDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  Tensors inputs = BalanceDefinition(spec()).sample(rows, sample, seed);
  inputs.erase("ids");
  Dice dice(~seed);
  inputs["prob_sum_grads"] = dice.normal_matrix(DType::F32, spec().sequences, spec().experts, 1);
  if (spec().z_loss)
    inputs["z_sum_grads"] = filled(DType::F32, {spec().sequences}, [&] { return dice.normal(0.1); });
  return inputs;
}

} // namespace moegen
