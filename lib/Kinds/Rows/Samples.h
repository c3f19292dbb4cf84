// Made-up inputs that the kinds that pass over whole rows share.
#pragma once

#include "Check/Dice.h"
#include "Kinds/Rows/Quantization.h"

namespace moegen {

// If it is hard, every other row holds zeros, NaN, infinities, or values up to `largest`.
Tensor sample_rows(DType dtype, std::int64_t rows, int width, Sample sample, double largest, Dice &dice);
void add_tensor_scale(Tensors &inputs, const Quantization &quantization, Sample sample);

// What a sort of random ids would give. If it is hard, some slots have positions outside the buffer.
struct SortedSlots {
  Tensor positions;
  std::int64_t sorted_rows = 0;
  Tensor marks; // `m_indices` or `counts`
};

struct SlotLayout {
  int top_k = 0;
  int width = 0; // of the buffer's rows
  Padding padding = Padding::None;
  int experts = 0; // for Padding::Masked
};

SortedSlots sample_slots(const SlotLayout &layout, std::int64_t rows, Sample sample, Dice &dice);

} // namespace moegen
