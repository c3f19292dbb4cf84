// Made-up inputs for a norm.
#include "Kinds/Norm/Spec.h"

namespace moegen {

void add_norm_samples(Tensors &inputs, const NormSpec &spec, std::int64_t rows, Sample sample, Dice &dice) {
  if (spec.add_residual)
    inputs["residual"] = sample_rows(spec.hidden_dtype, rows, spec.hidden_size, sample, 1e4, dice);
  if (spec.norm != NormStyle::None)
    inputs["norm_weights"] =
        filled(spec.hidden_dtype, {spec.hidden_size}, [&] { return (spec.norm_offset ? 0 : 1) + dice.normal(0.5); });
  add_tensor_scale(inputs, spec.quantization, sample);
}

Tensors NormDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  Dice dice(seed);
  const DType dtype = spec().hidden_dtype;
  Tensors inputs;
  inputs["hidden"] = sample_rows(dtype, rows, spec().hidden_size, sample, largest_value(dtype), dice);
  add_norm_samples(inputs, spec(), rows, sample, dice);
  return inputs;
}

} // namespace moegen
