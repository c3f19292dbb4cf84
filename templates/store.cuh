// Writing a row's columns.
#pragma once

#include "layout.cuh"

namespace moe {

template <class L, class T, int Count>
MOE_FN Columns<L, T, Count> pad(Columns<L, T, Count> x, bool is_padding, T value) {
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    x.at[slot] = is_padding ? value : x.at[slot];
  return x;
}

// NaN stays NaN.
MOE_FN float saturate(float x, float largest) { return -min_nan(-min_nan(x, largest), largest); }

MOE_FN void put(f32 *target, float x) { *target = saturate(x, 0x1.fffffep127F); }
MOE_FN void put(bf16 *target, float x) { target->bits = round_to_bf16(saturate(x, 0x1.fep127F)); }
MOE_FN void put(f16 *target, float x) { target->bits = round_to_f16(saturate(x, 65504.0F)); }
template <class Id> MOE_FN void put(Id *target, i32 id) { *target = static_cast<Id>(id); }

template <class L, class T, int Count, class Element>
MOE_FN void store(Row row, const Columns<L, T, Count> &x, Element *output) {
  Element *first = output + u64{row.index} * Count + L::lane();
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    if (row.exists && x.holds(slot))
      put(first + slot * L::kLanes, x.at[slot]);
}

// The id above a bf16 weight. An id that does not fit becomes -1.
template <class L, int Count>
MOE_FN Columns<L, i32, Count> pack(Columns<L, i32, Count> ids, const Columns<L, float, Count> &weights) {
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot) {
    bf16 weight;
    put(&weight, weights.at[slot]);
    const u32 id = ids.at[slot] < 0x8000 ? static_cast<u32>(ids.at[slot]) : ~0U;
    ids.at[slot] = static_cast<i32>(id << 16 | weight.bits);
  }
  return ids;
}

// An element for every expert: `fill`, but at the distinct ids that are not -1, their values or else `lowest`.
template <class L, int Count, class Element>
MOE_FN void store_dense(Row row, const Columns<L, float, Count> &x, const Columns<L, i32, Count> &ids, Element *output,
                        float fill, float lowest) {
  Element *first = output + u64{row.index} * L::kExperts;
#pragma unroll 8
  for (u32 expert = L::lane(); row.exists && expert < L::kExperts; expert += L::kLanes)
    put(first + expert, fill);
  sync_warp(); // orders the fill before another lane's value
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    if (row.exists && x.holds(slot) && ids.at[slot] >= 0)
      put(first + ids.at[slot], max(x.at[slot], lowest));
}

} // namespace moe
