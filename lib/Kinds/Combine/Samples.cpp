// Made-up inputs for a combine.
#include "Kinds/Combine/Spec.h"
#include "Tensor/DType.h"

namespace moegen {
namespace {

// Makes NaN of each weight and row that no slot uses, so that any use of one shows.
void spoil_skipped(const CombineSpec &spec, Tensors &inputs) {
  Tensor &outputs = inputs.at("expert_outputs");
  const Tensor &positions = inputs.at("positions");
  std::vector<bool> is_used(outputs.size() / spec.hidden_size);
  for (std::int64_t slot = 0; slot < positions.size(); ++slot) {
    const std::int64_t position = positions.integer(slot);
    if (position >= 0 && (spec.by_slot || position < std::ssize(is_used)))
      is_used[spec.by_slot ? slot : position] = true;
    else if (spec.weighted)
      inputs.at("weights").set(slot, kNan);
  }
  for (std::int64_t i = 0; i < outputs.size(); ++i)
    if (!is_used[i / spec.hidden_size])
      outputs.set(i, kNan);
}

// Gives the rows of a token's slots the same hardness, so that every other token stays ordinary.
void harden_tokens(const CombineSpec &spec, Tensors &inputs, Dice &dice) {
  Tensor &outputs = inputs.at("expert_outputs");
  const Tensor &positions = inputs.at("positions");
  const std::size_t row_bytes = std::size_t{1} * spec.hidden_size * size_of(spec.hidden_dtype);
  for (int column = 0; column < spec.top_k; ++column) {
    const Tensor hard = sample_rows(spec.hidden_dtype, positions.shape[0], spec.hidden_size, Sample::Hard, 1e4, dice);
    for (std::int64_t row = 0; row < positions.shape[0]; ++row) {
      const std::int64_t slot = row * spec.top_k + column;
      const std::int64_t source = spec.by_slot ? slot : positions.integer(slot);
      if (source >= 0 && source < outputs.size() / spec.hidden_size)
        outputs.bytes.replace(source * row_bytes, row_bytes, hard.bytes, row * row_bytes, row_bytes);
    }
  }
}

} // namespace

Tensors CombineDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  const CombineSpec &spec = this->spec();
  Dice dice(seed);
  const SortedSlots sorted = sample_slots({spec.top_k, spec.hidden_size}, rows, sample, dice);
  Tensors inputs;
  Tensor &outputs = inputs["expert_outputs"] = dice.normal_matrix(
      spec.hidden_dtype, spec.by_slot ? rows * spec.top_k : sorted.sorted_rows, spec.hidden_size, 1.5);
  if (spec.by_slot)
    outputs.shape = {rows, spec.top_k, spec.hidden_size};
  if (!spec.by_slot || sample == Sample::Hard)
    inputs["positions"] = sorted.positions;
  if (spec.weighted)
    inputs["weights"] = dice.normal_matrix(spec.weights_dtype, rows, spec.top_k, 0.3);
  if (spec.add_shared)
    inputs["shared_output"] = sample_rows(spec.hidden_dtype, rows, spec.hidden_size, sample, 1e4, dice);
  if (spec.gate_shared)
    inputs["shared_gate"] = dice.normal_matrix(spec.hidden_dtype, rows, 1, sample == Sample::Hard ? 40 : 1.5);
  add_norm_samples(inputs, norm_of(spec), rows, sample, dice);
  if (sample == Sample::Hard) {
    harden_tokens(spec, inputs, dice);
    spoil_skipped(spec, inputs);
  }
  return inputs;
}

} // namespace moegen
