// What a router's gate shares with the gate alone.
#pragma once

#include "Common/RandomSpecs.h"

namespace moegen::test {

// A router and a gate name these fields alike.
template <class Struct> Struct with_gate(Dice &dice, Struct spec, const Sizes &most) {
  spec.hidden_size = 8 * random_size(dice, most.hidden_size / 8);
  spec.hidden_dtype = pick(dice, {DType::BF16, DType::F16});
  if (dice.chance(0.3))
    spec.gate_dtype = DType::F32;
  return spec;
}

} // namespace moegen::test
