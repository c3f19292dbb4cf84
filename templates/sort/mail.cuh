// From a router's blocks to the last block of their launch, which sorts.
#pragma once

#include "core/rounding.cuh"
#include "gate/mail.cuh"
#include "route/values.cuh"

namespace moe {

// Called by: all of a row's lanes. Shared memory: none. Barriers: none.
template <class L, int Count>
MOE_FN void post_slots(Row row, const Columns<L, i32, Count> &ids, const Columns<L, float, Count> &weights,
                       const GateMail &mail) {
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    if (row.exists && ids.holds(slot))
      mail.slots.post(row.index * Count + ids.column(slot), ids.at[slot], bits_of(weights.at[slot]));
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class S> MOE_FN Role sort_role() { return {block_index() + 1 == block_count()}; }

template <class Id, class Weight> struct CollectedSlots {
  const Id *ids;
  const Weight *weights;
};

// Every row's columns, as the router stores them in the two tensors. They can be read after a barrier.
// Called by: every thread of a block, once.
// Shared memory: the columns.
// Barriers: none; the caller adds one of the block.
template <class S, int Slots, class Id, class Weight>
MOE_FN CollectedSlots<Id, Weight> collect_slots(i64 rows, const GateMail &mail, const Id * /*like*/,
                                                const Weight * /*like*/) {
  static_assert(Slots <= S::kThreads);
  __shared__ Id shared_ids[Slots];
  __shared__ Weight weights[Slots];
  Id *const ids = ahead_in_shared(shared_ids);
  if (const u32 slot = thread_index(); slot < static_cast<u32>(rows) * S::kColumns) {
    u32 id[1];
    u32 weight[1];
    Id *const place = ahead_in_shared(ids + slot);
    mail.slots.collect<1, 0>(slot, id, weight);
    put(place, static_cast<i32>(id[0]));
    put(weights + slot, float_of(weight[0]));
    mail.slots.erase<1, 0>(slot);
  }
  return {ids, weights};
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class S, class Slots> MOE_FN auto collected_ids(const Slots &slots) { return slots.ids; }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class S, class Slots> MOE_FN auto collected_weights(const Slots &slots) { return slots.weights; }

} // namespace moe
