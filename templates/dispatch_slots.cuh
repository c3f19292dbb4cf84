// The slots that a sort places, and the expert of each.
#pragma once

#include "store.cuh"

namespace moe {

// Each block places a tile of the slots, but for the last `Padders`, which write the rest of the layout meanwhile.
template <int Experts, int RowColumns, int Threads, int Padders> struct SortLayout {
  static constexpr int kExperts = Experts;
  static constexpr int kColumns = RowColumns;
  static constexpr int kThreads = Threads;
  static constexpr int kPadders = Padders;
  static constexpr int kWarps = Threads / 32;

  static MOE_FN u32 tiles() { return block_count() - Padders; }
  // Counted from the last block, so that the padders come first.
  static MOE_FN u32 grid_thread() { return (block_count() - 1 - block_index()) * Threads + thread_index(); }
  static MOE_FN u32 grid_threads() { return block_count() * Threads; }
  // -1 for what is no expert.
  template <class Id> static MOE_FN i32 checked(Id id) {
    return static_cast<u64>(id) < Experts ? static_cast<i32>(id) : -1;
  }
};

// The lanes whose `x` has this bit. It is tested as the sign: given many masks, ptxas unpacks them into predicates all
// at once, and fails for lack of those.
MOE_FN u32 ballot_bit(u32 x, int bit) { return ballot(static_cast<i32>(keep_apart(x << (31 - bit))) < 0); }

// The slots that this block places, out of all.
struct Tile {
  u32 first;
  u32 end;
  u32 slots;
};

template <class S> MOE_FN Tile this_tile(i64 rows) {
  const u32 slots = static_cast<u32>(rows) * S::kColumns;
  const u32 each = (slots + S::tiles() * S::kThreads - 1) / (S::tiles() * S::kThreads) * S::kThreads;
  const u32 first = min(block_index() * each, slots);
  return {ahead(first), ahead(min(first + each, slots)), slots};
}

// Of a grid with one block.
template <class S> MOE_FN Tile only_tile(i64 rows) {
  const u32 slots = static_cast<u32>(rows) * S::kColumns;
  return {0, slots, slots};
}

// Fetching is kept apart from judging, so that several loads can be in flight.
template <class S, class Element> struct SlotIds {
  using Id = Element;
  const Id *ids;

  // `later` is apart so that it can become a constant offset.
  MOE_FN Id fetch(u32 slot, u32 end, int later = 0) const {
    return slot + later < end ? (ids + slot)[later] : static_cast<Id>(-1);
  }
  MOE_FN i32 expert(Id id) const { return S::checked(id); }
};

template <class S, class Id> MOE_FN SlotIds<S, Id> slot_ids(const Id *ids) { return {ids}; }

template <class S, class Id> struct LocalIds : SlotIds<S, Id> {
  Indices map;

  MOE_FN i32 expert(Id id) const { return S::checked(id) < 0 ? -1 : S::checked(map[static_cast<i64>(id)]); }
};

// Experts go by their entry in `map`, and those with none are dropped.
template <class S, class Id> MOE_FN LocalIds<S, Id> localize(SlotIds<S, Id> ids, Indices map) { return {ids, map}; }

// This thread's first slot of the tile.
template <class S, class Ids> MOE_FN typename Ids::Id fetch_first(Tile tile, Ids ids) {
  return ids.fetch(tile.first + thread_index(), tile.end);
}

// In a routing kernel of one block: its columns, as they are stored in `like`. They can be read after a barrier.
template <class L, class T, int Count, class Element>
MOE_FN const Element *share_slots(Row row, const Columns<L, T, Count> &columns, const Element * /*like*/) {
  __shared__ Element slots[L::kRowsPerBlock * Count];
  store(row, columns, slots);
  return slots;
}

template <class S> MOE_FN void wait_for_block() { sync_block(); }

// By the whole grid.
template <class S, class T> MOE_FN void fill(T *target, u32 first, u32 end, T value) {
#pragma unroll 1
  for (u32 i = first + S::grid_thread(); i < end; i += S::grid_threads())
    target[i] = value;
}

} // namespace moe
