// Which lane holds which part of a row.
#pragma once

#include "types.cuh"

namespace moe {

// `Lanes` neighbouring lanes share a row. They take turns at chunks of `Width` experts, so loads coalesce and a
// lane's slots are in the order of their experts.
template <int Experts, int Lanes, int Width, int RowsPerBlock> struct Layout {
  static_assert(32 % Lanes == 0 && Experts % Width == 0 && Lanes * RowsPerBlock % 32 == 0);
  static constexpr int kExperts = Experts;
  static constexpr int kLanes = Lanes;
  static constexpr int kWidth = Width;
  static constexpr int kRowsPerBlock = RowsPerBlock;
  static constexpr int kChunks = kCeilDiv<Experts, Lanes * Width>;
  static constexpr int kSlots = kChunks * Width;

  static MOE_FN u32 lane() { return thread_index() % Lanes; }
  static MOE_FN u32 row_in_block() { return thread_index() / Lanes; }
  static MOE_FN u32 expert(u32 lane, u32 slot) { return (slot / Width * Lanes + lane) * Width + slot % Width; }
  static MOE_FN u32 expert(u32 slot) { return expert(lane(), slot); }
  // Only the last chunk can reach past the row.
  static MOE_FN bool holds(int slot) {
    const int chunk = slot / Width;
    return (chunk + 1) * Lanes * Width <= Experts || expert(chunk * Width) < Experts;
  }
};

// Lanes past the last row repeat it and store nothing, so every lane reaches every shuffle.
struct Row {
  u32 index;
  bool exists;
};

template <class L> MOE_FN Row this_row(i64 rows) {
  const u32 index = block_index() * L::kRowsPerBlock + L::row_in_block();
  return {min(index, static_cast<u32>(rows) - 1), index < static_cast<u32>(rows)};
}

// A value for each expert: this lane's part.
template <class L> struct PerExpert {
  static constexpr int kSlots = L::kSlots;
  float at[kSlots];
};

// A value for each of a row's `Count` output columns: this lane's part. Lanes take turns at columns.
template <class L, class T, int Count> struct Columns {
  static constexpr int kSlots = kCeilDiv<Count, L::kLanes>;
  T at[kSlots];

  static MOE_FN u32 column(int slot) { return slot * L::kLanes + L::lane(); }
  static MOE_FN bool holds(int slot) { return (slot + 1) * L::kLanes <= Count || column(slot) < Count; }
  // Sets a column, in the lane that holds it.
  MOE_FN void set(u32 target, T value) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot)
      at[slot] = column(slot) == target ? value : at[slot];
  }
};

// Some of a row's experts: a bit for each of this lane's slots. Each `Run` slots are in or out together.
template <class L, int Run> struct ExpertSet {
  static constexpr int kWords = kCeilDiv<L::kSlots, 32>;
  u32 words[kWords] = {};

  MOE_FN bool has(int slot) const { return (words[slot / 32] >> (slot % 32 / Run * Run) & 1) != 0; }
  // `all_or_none` has every bit set, or none.
  MOE_FN void add_run(int first_slot, u32 all_or_none) {
    words[first_slot / 32] |= all_or_none & ((1U << Run) - 1) << first_slot % 32;
  }
};

struct EverySlot {
  static MOE_FN bool has(int /*slot*/) { return true; }
};

template <class L> MOE_FN ExpertSet<L, L::kWidth> all_experts() {
  ExpertSet<L, L::kWidth> all;
#pragma unroll
  for (int slot = 0; slot < L::kSlots; slot += L::kWidth)
    all.add_run(slot, L::holds(slot) ? ~0U : 0);
  return all;
}

} // namespace moe
