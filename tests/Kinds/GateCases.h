// What a router's gate shares with the gate alone.
#pragma once

#include "Common/RandomSpecs.h"

namespace moegen::test {

// A router and a gate name these fields alike.
template <class Struct> Struct with_gate(Dice &dice, Struct spec, const Sizes &most) {
  spec.hidden_size = 8 * random_size(dice, most.hidden_size / 8);
  spec.hidden_dtype = float_type(dice);
  if (dice.chance(0.3))
    spec.gate_dtype = spec.hidden_dtype == DType::F32 ? float_type(dice) : DType::F32;
  spec.gate_bias = dice.chance(0.3);
  spec.batch_invariant = dice.chance(0.3);
  return spec;
}

} // namespace moegen::test
