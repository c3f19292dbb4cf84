// A logit is the sum of its slices in one fixed tree, of neighbours first. A part is any whole branch of that tree, so
// the bits do not depend on how the slices were shared among blocks.
#pragma once

#include "load.cuh"
#include "narrow.cuh"

namespace moe {

template <int Count, int First = 0, int Size = kNextPowerOfTwo<Count>>
MOE_FN float add_pairwise(const float (&x)[Count]) {
  if constexpr (Size == 1)
    return x[First];
  else if constexpr (First + Size / 2 >= Count)
    return add_pairwise<Count, First, Size / 2>(x);
  else
    return add(add_pairwise<Count, First, Size / 2>(x), add_pairwise<Count, First + Size / 2, Size / 2>(x));
}

// This row's logits, from parts that lie as [rows, Parts, experts].
template <class L, int Parts> MOE_FN PerExpert<L> add_parts(Row row, const f32 *parts) {
  PerExpert<L> loaded[Parts];
#pragma unroll
  for (int part = 0; part < Parts; ++part)
    loaded[part] = load_row<L>(parts + (row.index * Parts + part) * L::kExperts, 0);
  PerExpert<L> logits;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot) {
    float terms[Parts];
#pragma unroll
    for (int part = 0; part < Parts; ++part)
      terms[part] = loaded[part].at[slot];
    logits.at[slot] = add_pairwise(terms);
  }
  return logits;
}

template <class T, class L> MOE_FN PerExpert<L> round_logits(PerExpert<L> logits) {
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot) {
    T rounded;
    narrow(rounded, logits.at[slot]);
    logits.at[slot] = widen(rounded);
  }
  return logits;
}

// `output` may be null.
template <class L, class T> MOE_FN void store_row(Row row, const PerExpert<L> &logits, T *output) {
  if (output == nullptr || !row.exists)
    return;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    if (L::holds(slot))
      narrow(output[row.index * L::kExperts + L::expert(slot)], logits.at[slot]);
}

// Where no router follows: a thread for each logit.
template <class G, int Threads, class T> MOE_FN void finish_logits(i64 rows, const f32 *parts, T *output) {
  const u32 index = block_index() * Threads + thread_index();
  if (index >= static_cast<u32>(rows) * G::kExperts)
    return;
  float terms[G::kParts];
#pragma unroll
  for (int part = 0; part < G::kParts; ++part)
    terms[part] = parts[(index / G::kExperts * G::kParts + part) * G::kExperts + index % G::kExperts];
  narrow(output[index], add_pairwise(terms));
}

} // namespace moe
