// Quantising as the ending of any kind's row: its fields, their checks and its tensors.
#pragma once

#include "Kernel/Spec.h"
#include "moegen/rows.h"

namespace moegen {

template <> inline constexpr std::array kNames<Quantize> = {"none", "group", "row", "tensor"};
template <> inline constexpr std::array kNames<QuantizeLike> = {"vllm", "vllm_triton", "sglang", "deepep"};

inline constexpr int kScaleGroup = 128;

// A matrix of results, which may be quantised.
struct ResultMatrix {
  std::string_view name;
  int width = 0;
  DType dtype = DType::BF16; // before any quantising
  Quantization quantization = {};
  int experts = 0; // of the masked layout, or 0

  [[nodiscard]] bool is_quantized() const { return quantization.quantize != Quantize::None; }
  [[nodiscard]] DType stored_dtype() const { return is_quantized() ? DType::E4M3 : dtype; }
  // In `scales`, for each row.
  [[nodiscard]] int scale_count() const;
};

void check_quantization(const Quantization &quantization, std::string_view width_field, int width);
// `scales` or `tensor_scale`, for a matrix of that many rows.
void add_scale_arguments(Signature &signature, const ResultMatrix &matrix, const Extent &rows);
void add_quantization_step(std::vector<Step> &steps, const Quantization &quantization);

} // namespace moegen
