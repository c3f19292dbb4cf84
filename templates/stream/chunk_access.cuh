// Loading and storing a chunk at any address. An unaligned one goes through a loop, a word at a time. Unrolled, that
// would be predicated, and the aligned path would have to step over all of it.
#pragma once

#include "core/half.cuh"

namespace moe {

MOE_FN float load_word(const f32 *source) { return *source; }
template <class T> MOE_FN u32 load_word(const T *source) { return source[0].bits | u32{source[1].bits} << 16; }

MOE_FN void store_word(f32 *target, float word) { *target = word; }
MOE_FN void store_word(u8 *target, u32 word) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    target[i] = static_cast<u8>(word >> 8 * i);
}
template <class T> MOE_FN void store_word(T *target, u32 word) {
  target[0].bits = static_cast<unsigned short>(word);
  target[1].bits = static_cast<unsigned short>(word >> 16);
}

// Moves every word down one place, and `last` into the last. Registers cannot be indexed by a loop's counter.
template <class C, class Word> MOE_FN void shift_words(C &chunk, Word last) {
  constexpr int kWords = sizeof(C) / 4;
#pragma unroll
  for (int i = 1; i < kWords; ++i)
    chunk.parts[(i - 1) / C::kPart].at[(i - 1) % C::kPart] = chunk.parts[i / C::kPart].at[i % C::kPart];
  chunk.parts[(kWords - 1) / C::kPart].at[C::kPart - 1] = last;
}

template <bool IsAligned, class T, int Length> MOE_FN void load_chunk(Chunk<T, Length> &chunk, const T *source) {
  if constexpr (IsAligned) {
    chunk.load_vector(source);
  } else {
#pragma unroll 1
    for (int i = 0; i < Length; i += 4 / sizeof(T))
      shift_words(chunk, load_word(source + i));
  }
}

template <bool IsAligned, class T, int Length> MOE_FN void store_chunk(T *target, Chunk<T, Length> chunk) {
  if constexpr (IsAligned) {
    *reinterpret_cast<Chunk<T, Length> *>(target) = chunk;
  } else {
#pragma unroll 1
    for (int i = 0; i < Length; i += 4 / sizeof(T)) {
      store_word(target + i, chunk.parts[0].at[0]);
      shift_words(chunk, chunk.parts[0].at[0]);
    }
  }
}

} // namespace moe
