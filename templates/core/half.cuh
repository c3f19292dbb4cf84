// Loading and rounding bf16 and f16. Templates find these overloads by their arguments, wherever they are pasted.
#pragma once

#include "core/chunk.cuh"
#include "core/intrinsics/convert.cuh"
#include "core/rounding.cuh"

namespace moe {

MOE_FN float widen(bf16 x) { return float_of(static_cast<u32>(x.bits) << 16); }
MOE_FN float widen(f16 x) { return widen_f16(x.bits); }

// A chunk as loaded. It stays in whole words until every load is in flight, since unpacking would wait for it.
template <class T, int Width> struct Chunk {
  static constexpr int kWords = Width / 2;
  static constexpr int kPart = kEvenShare<kWords, 4>;
  Vector<u32, kPart> parts[kWords / kPart];

  MOE_FN void load_vector(const T *source) {
#pragma unroll
    for (int i = 0; i < kWords / kPart; ++i)
      parts[i] = reinterpret_cast<const Vector<u32, kPart> *>(source)[i];
  }
  MOE_FN void load_elements(const T *source) {
#pragma unroll
    for (int i = 0; i < kWords; ++i)
      parts[i / kPart].at[i % kPart] = source[2 * i].bits | static_cast<u32>(source[2 * i + 1].bits) << 16;
  }
  MOE_FN float operator[](int i) const {
    const u32 word = parts[i / 2 / kPart].at[i / 2 % kPart];
    return i % 2 == 0 ? widen(T{static_cast<unsigned short>(word)}) : upper(T{}, word);
  }

private:
  static MOE_FN float upper(bf16 /*type*/, u32 word) { return float_of(word & 0xffff0000U); }
  static MOE_FN float upper(f16 /*type*/, u32 word) { return widen_f16(static_cast<unsigned short>(word >> 16)); }
};

MOE_FN void narrow(bf16 &target, float x) { target.bits = round_to_bf16(x); }
MOE_FN void narrow(f16 &target, float x) { target.bits = round_to_f16(x); }
MOE_FN void put(bf16 *target, float x) { target->bits = round_to_bf16(saturate(x, 0x1.fep127F)); }
MOE_FN void put(f16 *target, float x) { target->bits = round_to_f16(saturate(x, 65504.0F)); }

} // namespace moe
