// Reading a row from global memory.
#pragma once

#include "layout.cuh"

namespace moe {

MOE_FN float widen(f32 x) { return x; }
MOE_FN float widen(bf16 x) { return float_of(static_cast<u32>(x.bits) << 16); }
MOE_FN float widen(f16 x) { return widen_f16(x.bits); }

// A chunk as loaded. It stays in whole words until every load is in flight, since unpacking would wait for it.
template <class T, int Width> struct Chunk {
  static constexpr int kWords = Width / 2;
  Vector<u32, kWords> words;

  MOE_FN void load_vector(const T *source) { words = *reinterpret_cast<const Vector<u32, kWords> *>(source); }
  MOE_FN void load_elements(const T *source) {
#pragma unroll
    for (int i = 0; i < kWords; ++i)
      words.at[i] = source[2 * i].bits | static_cast<u32>(source[2 * i + 1].bits) << 16;
  }
  MOE_FN float operator[](int i) const {
    return i % 2 == 0 ? widen(T{static_cast<unsigned short>(words.at[i / 2])}) : upper(T{}, words.at[i / 2]);
  }

private:
  static MOE_FN float upper(bf16 /*type*/, u32 word) { return float_of(word & 0xffff0000U); }
  static MOE_FN float upper(f16 /*type*/, u32 word) { return widen_f16(static_cast<unsigned short>(word >> 16)); }
};

template <int Width> struct Chunk<f32, Width> {
  static constexpr int kPart = kMin<Width, 4>;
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

// Slots past the row's end get the first chunk's values, which keeps every load in bounds and unconditional.
template <class L> MOE_FN u32 chunk_start(int chunk) {
  return L::holds(chunk * L::kWidth) ? L::expert(chunk * L::kWidth) : 0;
}

// `address_bits` is the OR of every address that `row` can have in this launch, so the branch is uniform.
template <class L, class T> MOE_FN PerExpert<L> load_row(const T *row, u64 address_bits) {
  PerExpert<L> values;
  if constexpr (L::kWidth == 1) {
#pragma unroll
    for (int slot = 0; slot < L::kSlots; ++slot)
      values.at[slot] = widen(row[chunk_start<L>(slot)]);
  } else {
    Chunk<T, L::kWidth> chunks[L::kChunks];
    if (address_bits % alignof(Chunk<T, L::kWidth>) == 0) {
#pragma unroll
      for (int chunk = 0; chunk < L::kChunks; ++chunk)
        chunks[chunk].load_vector(row + chunk_start<L>(chunk));
    } else {
#pragma unroll
      for (int chunk = 0; chunk < L::kChunks; ++chunk)
        chunks[chunk].load_elements(row + chunk_start<L>(chunk));
    }
#pragma unroll
    for (int slot = 0; slot < L::kSlots; ++slot)
      values.at[slot] = chunks[slot / L::kWidth][slot % L::kWidth];
  }
  return values;
}

template <class L, class T> MOE_FN PerExpert<L> load_logits(Row row, const T *logits, i64 row_stride) {
  return load_row<L>(logits + row.index * row_stride, reinterpret_cast<u64>(logits) | row_stride * sizeof(T));
}

template <class L> MOE_FN PerExpert<L> load_table(const f32 *table) {
  return load_row<L>(table, reinterpret_cast<u64>(table));
}

// A row's values at the chosen experts.
template <class L, class T, int Count>
MOE_FN Columns<L, float, Count> look_up(const T *row, const Columns<L, i32, Count> &ids) {
  Columns<L, float, Count> values;
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    values.at[slot] = widen(row[static_cast<u32>(ids.at[slot])]);
  return values;
}

// If the row was loaded before, it is usually still in L1.
template <class L, class T, int Count>
MOE_FN Columns<L, float, Count> reload_logits(Row row, const T *logits, i64 row_stride,
                                              const Columns<L, i32, Count> &ids) {
  return look_up(logits + row.index * row_stride, ids);
}

} // namespace moe
