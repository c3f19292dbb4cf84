// The slots that a sort places, and the expert of each.
#pragma once

#include "core/types.cuh"

namespace moe {

// -1 for what is no expert.
template <int Experts, class Id> MOE_FN i32 checked_id(Id id) {
  return static_cast<u64>(id) < Experts ? static_cast<i32>(id) : -1;
}

// Each block places a tile of the slots, but for the last `Padders`, which write the rest of the layout meanwhile.
// A `Lone` block is the last of its grid, and the only one that sorts.
template <int Experts, int RowColumns, int Threads, int Padders, bool Lone> struct SortLayout {
  static constexpr int kExperts = Experts;
  static constexpr int kColumns = RowColumns;
  static constexpr int kThreads = Threads;
  static constexpr int kPadders = Padders;
  static constexpr int kWarps = Threads / 32;

  static MOE_FN u32 tiles() { return block_count() - Padders; }
  // Counted from the last block, so that the padders come first.
  static MOE_FN u32 grid_thread() { return (block_count() - 1 - block_index()) * Threads + thread_index(); }
  static MOE_FN u32 grid_threads() { return Lone ? Threads : block_count() * Threads; }
  template <class Id> static MOE_FN i32 checked(Id id) { return checked_id<Experts>(id); }
};

// The slots that this block places, out of all.
struct Tile {
  u32 first;
  u32 end;
  u32 slots;
};

// Fetching is kept apart from judging, so that several loads can be in flight.
template <class S, class Element> struct SlotIds {
  using Id = Element;
  const Id *ids;

  // `later` is apart so that it can become a constant offset.
  MOE_FN Id fetch(u32 slot, u32 end, int later = 0) const {
    return slot + later < end ? (ids + slot)[later] : static_cast<Id>(-1);
  }
  MOE_FN i32 expert(Id id) const { return S::checked(id); }
  // It is told where each slot went, or -1.
  MOE_FN void record(u32 /*slot*/, i32 /*position*/) const {}
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class S, class Id> MOE_FN SlotIds<S, Id> slot_ids(const Id *ids) { return {ids}; }

// By the whole grid.
template <class S, class T> MOE_FN void fill(T *target, u32 first, u32 end, T value) {
#pragma unroll 1
  for (u32 i = first + S::grid_thread(); i < end; i += S::grid_threads())
    target[i] = value;
}

} // namespace moe
