// The words that stand for enumerators in JSON, flags and IR.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "moegen/activation.h"
#include "moegen/spec.h"

namespace moegen {

// In the order of the enumerators.
template <class Enum> inline constexpr auto kNames = nullptr;
template <> inline constexpr std::array kNames<DType> = {"f32", "bf16", "f16", "i32", "u32", "i64", "bool"};
template <> inline constexpr std::array kNames<Bias> = {"none", "score", "logit"};
template <> inline constexpr std::array kNames<VlBias> = {"none", "token_range", "mask"};
template <> inline constexpr std::array kNames<Select> = {"top_k", "table", "given", "sample"};
template <> inline constexpr std::array kNames<Remap> = {"none", "static", "replicas"};
template <> inline constexpr std::array kNames<Guard> = {"none", "count", "mask"};
template <> inline constexpr std::array kNames<Sort> = {"none", "blocks", "ragged"};
template <> inline constexpr std::array kNames<SortMap> = {"none", "drop", "mark"};
template <>
inline constexpr std::array kNames<Formula> = {"silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul",
                                               "relu2",        "swigluoai",    "swigluoai_uninterleave",
                                               "swiglustep",   "clamped_silu", "situ"};

template <class Enum> constexpr std::string_view name_of(Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < kNames<Enum>.size() ? kNames<Enum>[index] : "invalid";
}

constexpr int size_of(DType type) {
  constexpr std::array kSizes = {4, 2, 2, 4, 4, 8, 1};
  return kSizes[static_cast<std::size_t>(type)];
}

constexpr bool is_float(DType type) { return type == DType::F32 || type == DType::BF16 || type == DType::F16; }

} // namespace moegen
