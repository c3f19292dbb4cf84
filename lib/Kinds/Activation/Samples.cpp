// Made-up inputs for an activation.
#include "Kinds/Rows/Samples.h"

#include "Kinds/Activation/Spec.h"

namespace moegen {
namespace {

void harden(Tensor &input, std::int64_t valid_rows, double limit, Dice &dice) {
  const double largest = largest_value(input.dtype);
  const std::vector<std::function<double(double)>> kinds = {
      [](double x) { return x * 8; }, // on both sides of the usual limits
      [&](double x) { return dice.chance(0.3) ? dice.one_of({kNan, kInfinity, -kInfinity}) : x; },
      [](double x) { return x * 300; },
      [&](double x) { return dice.chance(0.5) ? dice.one_of({0.0, -0.0, limit, -limit}) : x; },
      [](double x) { return x / 1024; },
      [&](double x) { return dice.chance(0.3) ? std::copysign(largest, x) : x; },
      [](double x) { return x * 30; }, // where a sigmoid leaves f32's range
  };
  const std::int64_t columns = input.shape[1];
  for (std::int64_t row = 1; row < valid_rows; row += 2)
    for (std::int64_t i = row * columns; i < (row + 1) * columns; ++i)
      input.set(i, kinds[row / 2 % kinds.size()](input.number(i)));
  const std::int64_t size = input.size();
  for (std::int64_t i = valid_rows * columns; i < size; ++i)
    input.set(i, kNan);
}

// If they are hard, some rows are padding, and some marks are out of range.
void add_padding_marks(Tensors &inputs, const ActivationSpec &spec, std::int64_t rows, Sample sample, Dice &dice) {
  const bool is_hard = sample == Sample::Hard;
  if (spec.padding == Padding::Indexed)
    inputs["m_indices"] =
        filled(DType::I32, {rows}, [&] { return is_hard ? dice.one_of({-1, -0x1p31, 0, 5, 0x1p31 - 1}) : 0; });
  if (spec.padding == Padding::Masked) {
    const std::int64_t capacity = (rows + spec.experts - 1) / spec.experts;
    inputs["counts"] = filled(DType::I32, {spec.experts}, [&] {
      return is_hard && dice.chance(0.3) ? dice.one_of({-1, -0x1p31, 0x1p31 - 1})
                                         : dice.whole(is_hard ? 0 : capacity, capacity);
    });
  }
}

} // namespace

Tensors ActivationDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  Dice dice(seed);
  Tensors inputs;
  inputs["input"] = dice.normal_matrix(spec().dtype, rows, input_columns(spec()), 1.5);
  if (sample == Sample::Hard) {
    const std::int64_t valid_rows = rows - rows / 5;
    harden(inputs["input"], valid_rows, constants_of(spec()).limit, dice);
    inputs["valid_rows"] = Tensor::of(DType::I32, {1}, {static_cast<double>(valid_rows)});
  }
  add_padding_marks(inputs, spec(), rows, sample, dice);
  add_tensor_scale(inputs, spec().quantization, sample);
  return inputs;
}

} // namespace moegen
