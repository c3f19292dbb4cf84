// Facts about a whole row, read on the device.
#pragma once

#include "layout.cuh"

namespace moe {

MOE_FN bool past_count(Row row, const i32 *count) { return static_cast<i32>(row.index) >= *count; }

MOE_FN bool row_flag(Row row, const u8 *flags) { return flags[row.index] != 0; }

// A `first` of 0 turns the range off.
template <int Length> MOE_FN bool token_in_range(Row row, Indices token_ids, i64 first) {
  const i64 token = token_ids[row.index];
  return first > 0 && token >= first && token - first < Length;
}

template <class T> MOE_FN T choose(bool condition, T if_true, T if_false) { return condition ? if_true : if_false; }

} // namespace moe
