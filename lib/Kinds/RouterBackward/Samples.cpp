// Made-up inputs for a router's backward pass.
#include "Check/Dice.h"
#include "Kinds/Router/Spec.h"
#include "Kinds/RouterBackward/Spec.h"

namespace moegen {

Tensors RouterBackwardDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  const RouterSpec router = forward_of(spec());
  Tensors inputs = Spec(router)->sample(rows, sample, seed);
  inputs["ids"] = std::move(inputs.extract("given_ids").mapped());
  inputs["weight_grads"] = Dice(~seed).normal_matrix(router.weights_dtype, rows, output_columns(router), 1);
  return inputs;
}

} // namespace moegen
