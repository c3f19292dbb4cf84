// Which lane holds which part of a row.
#pragma once

#include "core/types.cuh"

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

// `rows` is 1 or more.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L> MOE_FN Row this_row(i64 rows) {
  const u32 index = block_index() * L::kRowsPerBlock + L::row_in_block();
  return {min(index, static_cast<u32>(rows) - 1), index < static_cast<u32>(rows)};
}

} // namespace moe
