#include "Kinds/Rows/Quantization.h"

#include "Kernel/FieldChecks.h"

namespace moegen {

int ResultMatrix::scale_count() const {
  if (quantization.quantize == Quantize::Group)
    return width / kScaleGroup;
  return quantization.quantize == Quantize::Row ? 1 : 0;
}

void check_quantization(const Quantization &quantization, std::string_view width_field, int width) {
  check_known("quantize", quantization.quantize);
  check_known("quantize_like", quantization.quantize_like);
  if (quantization.quantize == Quantize::Group) {
    if (width % kScaleGroup != 0)
      refuse(width_field, " must be a multiple of ", kScaleGroup, " to quantize by group, not ", width);
    return;
  }
  if (quantization.power_of_two_scales || quantization.column_major_scales)
    refuse(quantization.power_of_two_scales ? "power_of_two_scales" : "column_major_scales",
           " needs quantize to be group, not ", name_of(quantization.quantize));
  const QuantizeLike like = quantization.quantize_like;
  if (quantization.quantize == Quantize::None && like != QuantizeLike::Vllm)
    refuse("quantize_like needs quantize to be group, row or tensor");
  if (like != QuantizeLike::Vllm && like != QuantizeLike::Sglang)
    refuse("quantize_like must be vllm or sglang to quantize by ", name_of(quantization.quantize), ", not ",
           name_of(like));
}

void add_scale_arguments(Signature &signature, const ResultMatrix &matrix, const Extent &rows) {
  const int count = matrix.scale_count();
  std::vector<Extent> shape = {rows, count};
  if (matrix.quantization.column_major_scales && matrix.experts > 0)
    shape = {matrix.experts, count, ceil_div(rows, matrix.experts)};
  else if (matrix.quantization.column_major_scales)
    shape = {count, ceil_div(rows, 4) * 4};
  signature.add_if(count > 0, {"scales", Role::Output, DType::F32, shape});
  signature.add_if(matrix.quantization.quantize == Quantize::Tensor, {"tensor_scale", Role::Input, DType::F32, {1}});
}

void add_quantization_step(std::vector<Step> &steps, const Quantization &quantization) {
  if (quantization.quantize == Quantize::None)
    return;
  steps.push_back({"quantize", cat("to e4m3 like ", name_of(quantization.quantize_like), ", with a ",
                                   quantization.power_of_two_scales ? "power-of-two " : "", "scale for each ",
                                   name_of(quantization.quantize),
                                   quantization.column_major_scales ? ", in column-major order" : "")});
}

} // namespace moegen
