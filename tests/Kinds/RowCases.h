// What the cases of the kinds that pass over whole rows share.
#pragma once

#include "Common/RandomSpecs.h"
#include "Kinds/Rows/Quantization.h"

namespace moegen::test {

inline Quantization random_quantization(Dice &dice) {
  const auto quantize = any<Quantize>(dice);
  if (quantize == Quantize::Group)
    return {quantize, any<QuantizeLike>(dice), dice.chance(0.5), dice.chance(0.5)};
  return {quantize, quantize != Quantize::None && dice.chance(0.5) ? QuantizeLike::Sglang : QuantizeLike::Vllm};
}

inline int random_row_width(Dice &dice, int most, const Quantization &quantization) {
  const int multiple = quantization.quantize == Quantize::Group ? kScaleGroup : 8;
  return multiple * random_size(dice, std::max(most / multiple, 1));
}

} // namespace moegen::test
