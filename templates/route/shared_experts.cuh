// Extra columns, for the experts that every row uses.
#pragma once

#include "route/column_sum.cuh"

namespace moe {

// `Extra` more columns: first, first + step, and so on.
template <int Extra, class L, class T, int K>
MOE_FN Columns<L, T, K + Extra> extend(const Columns<L, T, K> &x, T first, i32 step) {
  Columns<L, T, K + Extra> longer;
#pragma unroll
  for (int slot = 0; slot < longer.kSlots; ++slot) {
    const i32 beyond = static_cast<i32>(longer.column(slot)) - K;
    const T extra = step == 0 || !longer.holds(slot) ? first : static_cast<T>(first + beyond * step);
    longer.at[slot] = slot < x.kSlots && beyond < 0 ? x.at[slot % x.kSlots] : extra;
  }
  return longer;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <int Extra, class L, int K>
MOE_FN Columns<L, i32, K + Extra> append_ids(const Columns<L, i32, K> &ids, i32 first) {
  return extend<Extra>(ids, first, 1);
}

// Called by: all 32 lanes of a warp, if it is `Relative`. Shared memory: none. Barriers: none.
template <int Extra, bool Relative, class L, int K>
MOE_FN Columns<L, float, K + Extra> append_weights(const Columns<L, float, K> &weights, float weight) {
  return extend<Extra>(weights, Relative ? nan_to_zero(mul(weight, column_sum(weights))) : weight, 0);
}

} // namespace moe
