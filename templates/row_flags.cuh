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

// True if it is not given.
MOE_FN bool load_switch(const u8 *flag) { return flag == nullptr || *flag != 0; }

MOE_FN bool either(bool a, bool b) { return a || b; }

template <class T> MOE_FN const T *choose(bool condition, const T *if_true, const T *if_false) {
  return condition ? if_true : if_false;
}

// Slot by slot, since a choice between whole arrays would put them in local memory.
template <class Values> MOE_FN Values choose(bool condition, const Values &if_true, Values if_false) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot)
    if_false.at[slot] = condition ? if_true.at[slot] : if_false.at[slot];
  return if_false;
}

} // namespace moe
