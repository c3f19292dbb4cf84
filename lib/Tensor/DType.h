#pragma once

#include "Support/Names.h"
#include "moegen/spec.h"

namespace moegen {

template <>
inline constexpr std::array kNames<DType> = {"f32",  "bf16", "f16", "i32", "u32", "i64",
                                             "bool", "e4m3", "u8",  "i16", "u16"};

constexpr int size_of(DType type) {
  constexpr std::array kSizes = {4, 2, 2, 4, 4, 8, 1, 1, 1, 2, 2};
  return kSizes[static_cast<std::size_t>(type)];
}

// The types that kernels compute from. E4M3 is only ever written.
constexpr bool is_float(DType type) { return type == DType::F32 || type == DType::BF16 || type == DType::F16; }

} // namespace moegen
