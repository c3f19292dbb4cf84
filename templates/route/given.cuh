// Experts that are looked up, and not chosen. An id that is out of range becomes -1.
#pragma once

#include "core/indices.cuh"
#include "route/values.cuh"

namespace moe {

template <class L, int K> MOE_FN Columns<L, i32, K> load_ids(Indices matrix, i64 matrix_row) {
  Columns<L, i32, K> ids;
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot) {
    const i64 id = ids.holds(slot) ? matrix[matrix_row * K + ids.column(slot)] : -1;
    ids.at[slot] = static_cast<u64>(id) < L::kExperts ? static_cast<i32>(id) : -1;
  }
  return ids;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, i32, K> given_ids(Row row, Indices given) {
  return load_ids<L, K>(given, row.index);
}

// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN bool token_outside(Row row, Indices token_ids, i64 table_rows, bool excused) {
  return static_cast<u64>(token_ids[row.index]) >= static_cast<u64>(table_rows) && !excused;
}

// A token outside the table gets the first row's ids; such a row is padding.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K>
MOE_FN Columns<L, i32, K> table_ids(Row row, Indices table, i64 table_rows, Indices token_ids) {
  return load_ids<L, K>(table, token_outside(row, token_ids, table_rows, false) ? 0 : token_ids[row.index]);
}

// Ids that are safe to gather at.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, i32, K> in_range(Columns<L, i32, K> ids) {
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    ids.at[slot] = ids.at[slot] < 0 ? 0 : ids.at[slot];
  return ids;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K>
MOE_FN Columns<L, float, K> drop_missing(Columns<L, float, K> weights, const Columns<L, i32, K> &ids) {
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    weights.at[slot] = ids.at[slot] < 0 ? 0.0F : weights.at[slot];
  return weights;
}

} // namespace moe
