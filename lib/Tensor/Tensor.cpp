#include "Tensor/Tensor.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <limits>

#include "Spec/Names.h"

namespace moegen {
namespace {

static_assert(std::endian::native == std::endian::little);

// bf16 or f16.
struct HalfFormat {
  int fraction_bits;
  int lowest_exponent; // of a normal number

  static constexpr unsigned kSign = 0x8000;
  [[nodiscard]] unsigned infinity() const { return 0x7fffU >> fraction_bits << fraction_bits; }

  [[nodiscard]] double decode(unsigned bits) const {
    const unsigned magnitude = bits & ~kSign;
    const int field = std::max(static_cast<int>(magnitude >> fraction_bits), 1) - 1;
    double value = std::ldexp(magnitude - (field << fraction_bits), field + lowest_exponent - fraction_bits);
    if (magnitude >= infinity())
      value = magnitude == infinity() ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
    return (bits & kSign) != 0 ? -value : value;
  }

  [[nodiscard]] std::uint16_t encode(double value) const {
    const unsigned sign = std::signbit(value) ? kSign : 0;
    if (!std::isfinite(value))
      return sign | (std::isnan(value) ? 0x7fffU : infinity());
    const int exponent = value == 0 ? lowest_exponent : std::max(std::ilogb(value), lowest_exponent);
    const auto steps = static_cast<unsigned>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | std::min(((exponent - lowest_exponent) << fraction_bits) + steps, infinity());
  }
};

HalfFormat half_format(DType dtype) { return dtype == DType::BF16 ? HalfFormat{7, -126} : HalfFormat{10, -14}; }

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
  if (!is_float(dtype))
    return static_cast<double>(integer(index));
  return dtype == DType::F32 ? load<float>(bytes, index) : half_format(dtype).decode(load<std::uint16_t>(bytes, index));
}

std::int64_t Tensor::integer(std::int64_t index) const {
  if (dtype == DType::Bool)
    return load<std::uint8_t>(bytes, index);
  return dtype == DType::I64 ? load<std::int64_t>(bytes, index) : load<std::int32_t>(bytes, index);
}

void Tensor::set(std::int64_t index, double value) {
  if (dtype == DType::F32)
    save(bytes, index, static_cast<float>(value));
  else if (is_float(dtype))
    save(bytes, index, half_format(dtype).encode(value));
  else if (dtype == DType::I64)
    save(bytes, index, static_cast<std::int64_t>(value));
  else if (dtype == DType::Bool)
    save(bytes, index, static_cast<std::uint8_t>(value));
  else
    save(bytes, index, static_cast<std::int32_t>(value));
}

double largest_value(DType dtype) {
  return dtype == DType::F32 ? FLT_MAX : half_format(dtype).decode(half_format(dtype).infinity() - 1);
}

double saturated(double value, DType dtype) {
  return is_float(dtype) ? std::clamp(value, -largest_value(dtype), largest_value(dtype)) : value;
}

} // namespace moegen
