// Zeroing the padding of a buffer in expert order. The blocks after the tokens' do it, `Sharers` for each 32 rows.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "stream/at_most_one.cuh"
#include "stream/row.cuh"

namespace moe {

template <int Sharers> struct PaddingTile {
  u32 first_row;
  u32 sharer;
  u32 rows; // a bit for each that is padding
};

// `marks` is `m_indices` if `Experts` is 0, and otherwise their counts.
// Called by: every thread of the block. Shared memory: none. Barriers: none.
template <class R, int Sharers, int Experts>
MOE_FN AtMostOne<PaddingTile<Sharers>> padding_of_block(i64 rows, i64 sorted_rows, const i32 *marks) {
  const u32 token_blocks = static_cast<u32>(rows) * R::kParts;
  if (block_index() < token_blocks)
    return {};
  const u32 block = block_index() - token_blocks;
  const u32 first_row = block / Sharers * 32;
  const u32 row = first_row + thread_index() % 32;
  const auto count = static_cast<u32>(sorted_rows);
  bool is_padding = row < count;
  if constexpr (Experts > 0) {
    const u32 capacity = (count + Experts - 1) / Experts;
    is_padding = is_padding && static_cast<i32>(row % capacity) >= marks[row / capacity];
  } else {
    is_padding = is_padding && marks[row] < 0;
  }
  const u32 padding = ballot(is_padding);
  return {{first_row, block % Sharers, padding}, padding != 0};
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class T> MOE_FN void zero_rows(PaddingTile<R::kParts> tile, T *matrix) {
#pragma unroll 1
  for (u32 left = tile.rows; left != 0; left ^= 1U << highest_bit(left))
    store_share(place_in_row<R>(tile.first_row + highest_bit(left)), Elements<R, T>{}, matrix);
}

// Neighbouring threads take neighbouring scales.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int Sharers, class S> MOE_FN void zero_scales(PaddingTile<Sharers> tile, S scales) {
  for (u32 i = tile.sharer * R::kThreads + thread_index(); i < 32 * S::kGroups; i += Sharers * R::kThreads) {
    const u32 row = S::kColumnMajor ? i % 32 : i / S::kGroups;
    if ((tile.rows >> row & 1) != 0)
      scales.at(tile.first_row + row, S::kColumnMajor ? i / 32 : i % S::kGroups) = 0;
  }
}

} // namespace moe
