// Made-up inputs for a dispatch.
#include "Kinds/Rows/Samples.h"

#include "Kinds/Dispatch/Spec.h"

namespace moegen {

Tensors DispatchDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  const DispatchSpec &spec = this->spec();
  Dice dice(seed);
  const SortedSlots sorted =
      sample_slots({spec.top_k, spec.hidden_size, spec.padding, spec.experts}, rows, sample, dice);
  Tensors inputs;
  inputs["hidden"] =
      sample_rows(spec.hidden_dtype, rows, spec.hidden_size, sample, largest_value(spec.hidden_dtype), dice);
  inputs["positions"] = sorted.positions;
  if (spec.padding != Padding::None)
    inputs[spec.padding == Padding::Masked ? "counts" : "m_indices"] = sorted.marks;
  if (spec.padding != Padding::Indexed)
    inputs["sorted_rows"] = Tensor::of(DType::I64, {1}, {static_cast<double>(sorted.sorted_rows)});
  add_tensor_scale(inputs, spec.quantization, sample);
  return inputs;
}

} // namespace moegen
