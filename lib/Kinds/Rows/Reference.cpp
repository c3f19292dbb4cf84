#include "Kinds/Rows/Reference.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "Support/Text.h"
#include "Tensor/DType.h"

namespace moegen {
namespace {

constexpr float kLargestE4m3 = 448;
// Of a quotient, by any engine's arithmetic.
constexpr double kQuotientError = 0x1p-21;

bool is_power_of_two(double x) {
  int exponent = 0;
  return std::frexp(x, &exponent) == 0.5;
}

// In f32, whose roundings are part of what each engine's scale is.
double scale_for(double largest, const Quantization &how) {
  const auto size = static_cast<float>(
      std::clamp<double>(largest, how.quantize_like == QuantizeLike::DeepEp ? 1e-4F : 1e-10F, 0x1p126));
  const bool is_vllm = how.quantize_like == QuantizeLike::Vllm;
  float scale = is_vllm ? size / kLargestE4m3 : size * (1 / kLargestE4m3);
  if (is_vllm && how.quantize == Quantize::Row)
    scale = std::max(scale, 1 / (kLargestE4m3 * 512));
  if (is_vllm && how.power_of_two_scales)
    scale = std::max(scale, 1e-10F);
  return how.power_of_two_scales ? std::exp2(std::ceil(std::log2(double{scale}))) : scale;
}

Allowance scale_of(std::span<const Allowance> values, const Quantization &how) {
  Allowance largest;
  for (const Allowance &value : values) {
    if (std::isnan(value.value))
      continue;
    const Allowance size = magnitude(value);
    largest.value = std::max(largest.value, size.value);
    largest.lowest = std::max(largest.lowest, size.nan_too ? 0 : size.lowest);
    largest.highest = std::max(largest.highest, size.highest);
  }
  return {scale_for(largest.value, how), scale_for(largest.lowest, how), scale_for(largest.highest, how)};
}

Allowance over_scale(const Allowance &value, double scale) {
  Allowance quotient = {.value = value.value / scale, .nan_too = value.nan_too};
  quotient.include(value.lowest / scale);
  quotient.include(value.highest / scale);
  return widened(quotient, is_power_of_two(scale) ? 0 : kQuotientError);
}

// Calls `settle(output, index, column, allowance)` for each scale and element of a row. It gives what the output then
// holds, so that elements are judged by the scale that the kernel really chose.
template <class Settle>
void visit(const ExpectedRow &expected, const Tensors &inputs, const Tensors &outputs, const Settle &settle) {
  const ResultMatrix &matrix = expected.matrix;
  Allowances values = expected.values;
  if (matrix.is_quantized()) {
    for (Allowance &value : values)
      value = rounded_to(value, matrix.dtype);
    const int groups = std::max(matrix.scale_count(), 1);
    const int length = matrix.width / groups;
    for (int group = 0; group < groups; ++group) {
      const std::span sharers = std::span(values).subspan(group * length, length);
      const double scale = matrix.scale_count() == 0
                               ? inputs.at("tensor_scale").number(0)
                               : settle("scales", scale_index(matrix, outputs.at("scales"), expected.row, group), group,
                                        scale_of(sharers, matrix.quantization));
      for (Allowance &value : sharers)
        value = over_scale(value, scale);
    }
  }
  for (int column = 0; column < matrix.width; ++column)
    settle(matrix.name, expected.row * matrix.width + column, column, values[column]);
}

} // namespace

Allowances row_of(const Tensor &matrix, std::int64_t row) {
  const std::int64_t width = matrix.shape.back();
  Allowances values(width);
  for (std::int64_t column = 0; column < width; ++column)
    values[column] = exactly(matrix.number(row * width + column));
  return values;
}

Tensors write_rows(const ExpectedOf &expected_of, std::int64_t rows, const Tensors &inputs, Tensors outputs) {
  const auto write = [&](std::string_view name, std::int64_t index, int /*column*/, const Allowance &wanted) {
    Tensor &output = outputs.find(name)->second;
    output.set(index, wanted.value);
    return output.number(index);
  };
  for (std::int64_t row = 0; row < rows; ++row)
    for (const ExpectedRow &expected : expected_of(row))
      visit(expected, inputs, outputs, write);
  return outputs;
}

Verdict check_rows(const ExpectedOf &expected_of, std::span<const std::int64_t> rows, const Tensors &inputs,
                   const Tensors &outputs) {
  Verdict verdict;
  for (const std::int64_t row : rows) {
    ++verdict.rows;
    for (const ExpectedRow &expected : expected_of(row))
      visit(expected, inputs, outputs,
            [&](std::string_view name, std::int64_t index, int column, const Allowance &wanted) {
              const Tensor &output = outputs.find(name)->second;
              const double got = output.number(index);
              if (wanted.admits(got, output.dtype))
                verdict.weight_error = std::max(verdict.weight_error, wanted.error_of(got, output.dtype));
              else if (!verdict.fault)
                verdict.fault = cat(std::setprecision(9), "row ", expected.row, ": ", name, ' ', column, " is ", got,
                                    ", expected ", wanted.value);
              return got;
            });
    if (verdict.fault)
      break;
  }
  return verdict;
}

std::int64_t scale_index(const ResultMatrix &matrix, const Tensor &scales, std::int64_t row, int group) {
  if (!matrix.quantization.column_major_scales)
    return row * matrix.scale_count() + group;
  const std::int64_t height = scales.shape.back();
  return (row / height * matrix.scale_count() + group) * height + row % height;
}

std::optional<std::int64_t> find_changed_row(const ResultMatrix &matrix, const std::vector<bool> &idle,
                                             const Tensors &outputs, const Tensors &wanted) {
  const auto differs = [&](std::string_view name, std::int64_t first, std::int64_t count) {
    const Tensor &output = outputs.find(name)->second;
    const std::int64_t size = size_of(output.dtype);
    return output.bytes.compare(first * size, count * size, wanted.find(name)->second.bytes, first * size,
                                count * size) != 0;
  };
  for (std::int64_t row = 0; row < std::ssize(idle); ++row) {
    if (!idle[row])
      continue;
    if (differs(matrix.name, row * matrix.width, matrix.width))
      return row;
    for (int group = 0; group < matrix.scale_count(); ++group)
      if (differs("scales", scale_index(matrix, outputs.at("scales"), row, group), 1))
        return row;
  }
  return std::nullopt;
}

} // namespace moegen
