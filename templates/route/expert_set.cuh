// The experts that may be chosen.
#pragma once

#include "core/layout.cuh"

namespace moe {

// Some of a row's experts: a bit for each of this lane's slots. Each `Run` slots are in or out together.
template <class L, int Run> struct ExpertSet {
  static constexpr int kWords = kCeilDiv<L::kSlots, 32>;
  u32 words[kWords] = {};

  MOE_FN bool has(int slot) const { return (words[slot / 32] >> (slot % 32 / Run * Run) & 1) != 0; }
  // `all_or_none` has every bit set, or none.
  MOE_FN void add_run(int first_slot, u32 all_or_none) {
    words[first_slot / 32] |= all_or_none & ~0U >> (32 - Run) << first_slot % 32;
  }
};

struct EverySlot {
  static MOE_FN bool has(int /*slot*/) { return true; }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class L> MOE_FN ExpertSet<L, L::kWidth> all_experts() {
  ExpertSet<L, L::kWidth> all;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; slot += L::kWidth)
    all.add_run(slot, L::holds(slot) ? ~0U : 0);
  return all;
}

} // namespace moe
