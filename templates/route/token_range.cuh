// Telling rows by their token.
#pragma once

#include "core/indices.cuh"
#include "core/layout.cuh"

namespace moe {

// A `first` of 0 turns the range off.
// Called by: any thread. Shared memory: none. Barriers: none.
template <int Length> MOE_FN bool token_in_range(Row row, Indices token_ids, i64 first) {
  const i64 token = token_ids[row.index];
  return first > 0 && token >= first && token - first < Length;
}

} // namespace moe
