#include "Tensor/Tensor.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cstring>

#include <llvm/ADT/APFloat.h>

#include "Tensor/DType.h"

namespace moegen {
namespace {

static_assert(std::endian::native == std::endian::little);

const llvm::fltSemantics &format_of(DType dtype) {
  if (dtype == DType::E4M3)
    return llvm::APFloat::Float8E4M3FN();
  return dtype == DType::BF16 ? llvm::APFloat::BFloat() : llvm::APFloat::IEEEhalf();
}

std::uint16_t encode(double value, DType dtype) {
  llvm::APFloat number(value);
  bool inexact = false;
  number.convert(format_of(dtype), llvm::APFloat::rmNearestTiesToEven, &inexact);
  return number.bitcastToAPInt().getZExtValue();
}

// Through a table, since APFloat is slow and a reference reads each weight many times.
template <DType Type> float decode(std::uint16_t bits) {
  static const std::vector<float> values = [] {
    constexpr int kBits = 8 * size_of(Type);
    std::vector<float> all(1 << kBits);
    for (std::size_t i = 0; i < all.size(); ++i)
      all[i] = llvm::APFloat(format_of(Type), llvm::APInt(kBits, i)).convertToFloat();
    return all;
  }();
  return values[bits];
}

template <class T> T load(const std::string &bytes, std::int64_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

template <class T> void save(std::string &bytes, std::int64_t index, T value) {
  std::memcpy(bytes.data() + index * sizeof(T), &value, sizeof(T));
}

} // namespace

Tensor Tensor::zeros(DType dtype, std::vector<std::int64_t> shape) {
  std::size_t bytes = size_of(dtype);
  for (const std::int64_t extent : shape)
    bytes *= extent;
  return {dtype, std::move(shape), std::string(bytes, '\0')};
}

Tensor Tensor::of(DType dtype, std::vector<std::int64_t> shape, const std::vector<double> &values) {
  Tensor tensor = zeros(dtype, std::move(shape));
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    tensor.set(i, values.at(i));
  return tensor;
}

std::int64_t Tensor::size() const { return std::ssize(bytes) / size_of(dtype); }

double Tensor::number(std::int64_t index) const {
  if (dtype == DType::E4M3)
    return decode<DType::E4M3>(load<std::uint8_t>(bytes, index));
  if (!is_float(dtype))
    return static_cast<double>(integer(index));
  if (dtype == DType::F32)
    return load<float>(bytes, index);
  const auto bits = load<std::uint16_t>(bytes, index);
  return dtype == DType::BF16 ? decode<DType::BF16>(bits) : decode<DType::F16>(bits);
}

std::int64_t Tensor::integer(std::int64_t index) const {
  if (size_of(dtype) == 1)
    return load<std::uint8_t>(bytes, index);
  if (size_of(dtype) == 2)
    return dtype == DType::I16 ? load<std::int16_t>(bytes, index) : load<std::uint16_t>(bytes, index);
  return dtype == DType::I64 ? load<std::int64_t>(bytes, index) : load<std::int32_t>(bytes, index);
}

void Tensor::set(std::int64_t index, double value) {
  if (dtype == DType::F32)
    save(bytes, index, static_cast<float>(value));
  else if (is_float(dtype))
    save(bytes, index, encode(value, dtype));
  else if (dtype == DType::E4M3)
    save(bytes, index, static_cast<std::uint8_t>(encode(saturated(value, dtype), dtype)));
  else if (dtype == DType::I64)
    save(bytes, index, static_cast<std::int64_t>(value));
  else if (size_of(dtype) == 1)
    save(bytes, index, static_cast<std::uint8_t>(static_cast<std::int32_t>(value)));
  else if (size_of(dtype) == 2)
    save(bytes, index, static_cast<std::uint16_t>(static_cast<std::int32_t>(value)));
  else
    save(bytes, index, static_cast<std::int32_t>(value));
}

double largest_value(DType dtype) {
  return dtype == DType::F32 ? FLT_MAX : llvm::APFloat::getLargest(format_of(dtype)).convertToDouble();
}

double saturated(double value, DType dtype) {
  if (!is_float(dtype) && dtype != DType::E4M3)
    return value;
  const double largest = largest_value(dtype);
  return std::clamp(value, -largest, largest);
}

} // namespace moegen
