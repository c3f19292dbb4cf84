// Made-up inputs for a gate.
#include "Check/Dice.h"
#include "Kinds/Gate/Spec.h"

namespace moegen {
namespace {

void harden(Tensor &hidden, const Tensor &weights, Dice &dice) {
  const std::int64_t size = hidden.shape[1];
  // `spot` is one place in the row, which differs from row to row.
  const std::vector<std::function<double(double, bool)>> kinds = {
      [](double x, bool spot) { return spot ? kNan : x; },
      [](double x, bool spot) { return spot ? kInfinity : x; },
      [](double, bool) { return 0.0; },
      [](double x, bool spot) { return spot ? -kInfinity : x; },
      [](double x, bool spot) { return spot ? 2000 : x; }, // an outlier, as real hidden states have
      [](double x, bool spot) { return spot ? x : 0; },
      [](double, bool) { return kNan; },
      [](double x, bool) { return x / 1024; },
  };
  // The rest of a large batch stays ordinary, which is far quicker to make.
  constexpr std::int64_t kMostHardened = 512;
  for (std::int64_t row = 1; row < std::min(hidden.shape[0], kMostHardened); row += 2) {
    const std::int64_t spot = dice.between(0, size - 1);
    for (std::int64_t h = 0; h < size; ++h)
      hidden.set(row * size + h, kinds[row / 2 % kinds.size()](hidden.number(row * size + h), h == spot));
  }
  // Products of one sign are the hardest for sums that cut bits off.
  for (std::int64_t h = 0; h < size && hidden.shape[0] > 2; ++h)
    hidden.set(2 * size + h, std::copysign(hidden.number(2 * size + h), weights.number(h)));
}

} // namespace

Tensors GateDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  Dice dice(seed);
  Tensors inputs;
  inputs["gate_weights"] = dice.normal_matrix(gate_dtype(spec()), spec().experts, spec().hidden_size,
                                              kLogitDeviation / std::sqrt(spec().hidden_size));
  inputs["hidden"] = dice.normal_matrix(spec().hidden_dtype, rows, spec().hidden_size, 1);
  if (sample == Sample::Hard)
    harden(inputs["hidden"], inputs["gate_weights"], dice);
  if (spec().gate_bias)
    inputs["gate_bias"] = filled(DType::F32, {spec().experts}, [&] { return dice.normal(0.5); });
  return inputs;
}

} // namespace moegen
