// Facts about a whole row, read on the device.
#pragma once

#include "core/layout.cuh"

namespace moe {

// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN bool past_count(Row row, const i32 *count) { return static_cast<i32>(row.index) >= *count; }

// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN bool row_flag(Row row, const u8 *flags) { return flags[row.index] != 0; }

// True if it is not given.
// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN bool load_switch(const u8 *flag) { return flag == nullptr || *flag != 0; }

// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN bool either(bool a, bool b) { return a || b; }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class T> MOE_FN const T *choose(bool condition, const T *if_true, const T *if_false) {
  return condition ? if_true : if_false;
}

// Slot by slot, since a choice between whole arrays would put them in local memory.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class Values> MOE_FN Values choose(bool condition, const Values &if_true, Values if_false) {
#pragma unroll
  for (int slot = 0; slot < Values::kSlots; ++slot)
    if_false.at[slot] = condition ? if_true.at[slot] : if_false.at[slot];
  return if_false;
}

} // namespace moe
