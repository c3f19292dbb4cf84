// Loading neighbouring elements together. core/half.cuh adds the 16-bit types.
#pragma once

#include "core/types.cuh"

namespace moe {

MOE_FN float widen(f32 x) { return x; }

template <class T, int Width> struct Chunk;

template <int Width> struct Chunk<f32, Width> {
  static constexpr int kPart = kEvenShare<Width, 4>;
  Vector<f32, kPart> parts[Width / kPart];

  MOE_FN void load_vector(const f32 *source) {
#pragma unroll
    for (int i = 0; i < Width / kPart; ++i)
      parts[i] = reinterpret_cast<const Vector<f32, kPart> *>(source)[i];
  }
  MOE_FN void load_elements(const f32 *source) {
#pragma unroll
    for (int i = 0; i < Width; ++i)
      parts[i / kPart].at[i % kPart] = source[i];
  }
  MOE_FN float operator[](int i) const { return parts[i / kPart].at[i % kPart]; }
};

} // namespace moe
