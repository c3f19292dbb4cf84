// Writing a row's columns.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/intrinsics/order.cuh"
#include "core/rounding.cuh"
#include "route/values.cuh"

namespace moe {

// Called by: all of a row's lanes. Shared memory: none. Barriers: none.
template <class L, class T, int Count, class Element>
MOE_FN void store(Row row, const Columns<L, T, Count> &x, Element *output) {
  Element *first = output + u64{row.index} * Count + L::lane();
  // A lone lane's stores are a row apart from its neighbours', so each is a transaction of its own.
  constexpr int kPart = L::kLanes == 1 ? kEvenShare<Count, 16 / sizeof(Element)> : 1;
  if (kPart > 1 && reinterpret_cast<u64>(output) % sizeof(Vector<Element, kPart>) == 0) {
#pragma unroll
    for (int slot = 0; slot < x.kSlots && row.exists; slot += kPart) {
      Vector<Element, kPart> part;
#pragma unroll
      for (int i = 0; i < kPart; ++i)
        put(part.at + i, x.at[slot + i]);
      *reinterpret_cast<Vector<Element, kPart> *>(first + slot) = part;
    }
    return;
  }
#pragma unroll
  for (int slot = 0; slot < x.kSlots; ++slot)
    if (const T value = L::kLanes == 32 ? ahead(x.at[slot]) : x.at[slot]; row.exists && x.holds(slot))
      put(first + slot * L::kLanes, value);
}

// The same in two steps, for a warp with one row. The first can precede the PDL wait.
template <class Element> struct ColumnPlace {
  Element *first;
  u32 end; // of the row's columns, counted from this lane's first
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int Count, class Element> MOE_FN ColumnPlace<Element> locate_columns(Row row, Element *output) {
  return {address_ahead(output + u64{row.index} * Count + L::lane()),
          ahead(row.exists && L::lane() < Count ? Count - L::lane() : 0)};
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, class T, int Count, class Element>
MOE_FN void store(const Columns<L, T, Count> &x, ColumnPlace<Element> place) {
#pragma unroll
  for (u32 slot = 0; slot < x.kSlots; ++slot)
    if (const T value = ahead(x.at[slot]); 32 * slot < place.end)
      put(place.first + 32 * slot, value);
}

} // namespace moe
