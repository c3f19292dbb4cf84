// The logits of a router that follows a gate.
#pragma once

#include "core/rounding.cuh"
#include "gate/pairwise.cuh"
#include "route/load.cuh"

namespace moe {

// This row's logits, from parts that lie as [rows, Parts, experts].
// Called by: any thread. Shared memory: none. Barriers: none.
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

// Called by: any thread. Shared memory: none. Barriers: none.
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
// Called by: all of a row's lanes. Shared memory: none. Barriers: none.
template <class L, class T> MOE_FN void store_row(Row row, const PerExpert<L> &logits, T *output) {
  if (output == nullptr || !row.exists)
    return;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; ++slot)
    if (L::holds(slot))
      narrow(output[row.index * L::kExperts + L::expert(slot)], logits.at[slot]);
}

} // namespace moe
