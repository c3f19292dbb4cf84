// Writing a row's columns.
#pragma once

#include "core/intrinsics/ahead.cuh"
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

} // namespace moe
