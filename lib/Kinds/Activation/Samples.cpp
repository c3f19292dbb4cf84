// Made-up inputs for an activation.
#include "Check/Dice.h"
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
  return inputs;
}

} // namespace moegen
