// The checks that several kinds and readers make. Each refuses by the field's name.
#pragma once

#include <cfloat>
#include <cmath>

#include "Kernel/Limits.h"
#include "Support/Errors.h"
#include "Tensor/DType.h"

namespace moegen {

inline void check_f32(std::string_view field, double value) {
  if (!std::isfinite(value) || std::abs(value) > FLT_MAX)
    refuse(field, " must be a finite f32, not ", value);
}

template <class Enum> void check_known(std::string_view field, Enum value) {
  if (static_cast<std::size_t>(value) >= kNames<Enum>.size())
    refuse(field, " must be one of ", join(kNames<Enum>, ", "));
}

inline void check_float(std::string_view field, DType dtype) {
  if (!is_float(dtype))
    refuse(field, " must be f32, bf16 or f16, not ", name_of(dtype));
}

inline void check_ids_dtype(DType dtype) {
  if (dtype != DType::I32 && dtype != DType::U32 && dtype != DType::I64)
    refuse("ids_dtype must be i32, u32 or i64, not ", name_of(dtype));
}

inline void check_layer_count(std::int64_t count) {
  if (count > kMostLayers)
    refuse(count, " layers are more than the limit of ", kMostLayers);
}

} // namespace moegen
