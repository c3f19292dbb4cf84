// The rows of a matrix that are not padding. Each `kParts` blocks are a crew, and crews take turns at those rows.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "stream/row_layout.cuh"

namespace moe {

// A range, and its own iterator.
template <class R> struct RowTurns {
  Place<R> place;
  u32 step;
  u32 end_row;

  MOE_FN RowTurns begin() const { return *this; }
  MOE_FN u32 end() const { return end_row; }
  MOE_FN Place<R> operator*() const { return place; }
  MOE_FN bool operator!=(u32 last) const { return place.row < last; }
  MOE_FN void operator++() { place.row += step; }
};

// `own` is the thread's place in the row that has its crew's number.
// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <class R> MOE_FN RowTurns<R> valid_row_turns(Place<R> own, i64 rows, const i32 *valid_rows) {
  return {own, block_count() / R::kParts, clamp_rows(rows, valid_rows)};
}

// Each expert has an equal share of the rows, and of the crews. Every expert's first crew comes before any second one.
// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <class R, int Experts>
MOE_FN RowTurns<R> masked_row_turns(Place<R> own, i64 rows, const i32 *valid_rows, const i32 *counts) {
  const u32 crew = own.row;
  const u32 capacity = (static_cast<u32>(rows) + Experts - 1) / Experts;
  const u32 start = crew % Experts * capacity;
  const u32 end = start + clamp_rows(capacity, counts + crew % Experts);
  return {own.in_row(start + crew / Experts), block_count() / (R::kParts * Experts),
          min(end, clamp_rows(rows, valid_rows))};
}

// The lanes look at 32 of the crew's turns at once, so that a stretch of padding costs one load.
template <class R> struct IndexedTurns {
  RowTurns<R> turns; // at the first of those
  const i32 *m_indices;
  u32 live; // a bit for each of them that is left to do, the first highest

  MOE_FN u32 look() const {
    const u64 row = turns.place.row + u64{31 - thread_index() % 32} * turns.step;
    return ballot(row < turns.end_row && m_indices[row] >= 0);
  }
  MOE_FN void skip_padding() {
    while (live == 0 && turns.place.row + u64{32} * turns.step < turns.end_row) {
      turns.place.row += 32 * turns.step;
      live = look();
    }
  }

  MOE_FN IndexedTurns begin() const { return *this; }
  MOE_FN u32 end() const { return 0; }
  MOE_FN Place<R> operator*() const {
    return turns.place.in_row(turns.place.row + (31 - highest_bit(live)) * turns.step);
  }
  MOE_FN bool operator!=(u32 none) const { return live != none; }
  MOE_FN void operator++() {
    live ^= 1U << highest_bit(live);
    skip_padding();
  }
};

// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <class R>
MOE_FN IndexedTurns<R> indexed_row_turns(Place<R> own, i64 rows, const i32 *valid_rows, const i32 *m_indices) {
  IndexedTurns<R> indexed = {valid_row_turns(own, rows, valid_rows), m_indices, 0};
  indexed.live = indexed.look();
  indexed.skip_padding();
  return indexed;
}

} // namespace moe
