// An activation's rows that are not padding. Crews take turns at them.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "stream/activation.cuh"
#include "stream/row_layout.cuh"

namespace moe {

template <class R> struct LiveRow : Place<R> {
  const typename R::Element *operands; // of the thread's first vector
};

// A range, and its own iterator.
template <class R> struct RowTurns {
  LiveRow<R> current;
  i64 apart; // in the input, from a turn to the next
  u32 step;
  u32 end_row;

  MOE_FN LiveRow<R> after(u32 turns) const {
    return {current.in_row(current.row + turns * step), current.operands + turns * apart};
  }

  MOE_FN RowTurns begin() const { return *this; }
  MOE_FN u32 end() const { return end_row; }
  MOE_FN LiveRow<R> operator*() const { return current; }
  MOE_FN bool operator!=(u32 last) const { return current.row < last; }
  MOE_FN void operator++() { current = after(1); }
};

// The crew's turns if no row is padding. `own` is the thread's place in the row that has its crew's number.
// Unless `Experts` is 0, each has an equal share of the rows and of the crews, and all first crews come first.
// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <class R, InputForm Form, int Experts, class T>
MOE_FN RowTurns<R> all_row_turns(Place<R> own, i64 rows, const T *input, i64 stride) {
  constexpr u32 kShares = Experts == 0 ? 1 : Experts;
  const u32 capacity = (static_cast<u32>(rows) + kShares - 1) / kShares;
  const Place<R> first = own.in_row(own.row % kShares * capacity + own.row / kShares);
  const u32 step = ahead(block_count() * R::kRows / (R::kParts * kShares));
  return {{first, address_ahead(input + first.template offset<kSpread<Form>>(stride))},
          ahead(step * stride),
          step,
          ahead(static_cast<u32>(rows))};
}

// `valid_rows` may be null.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN RowTurns<R> valid_row_turns(RowTurns<R> turns, const i32 *valid_rows) {
  if (valid_rows != nullptr)
    turns.end_row = clamp_rows(turns.end_row, valid_rows);
  return turns;
}

// Called by: all lanes of a warp. Shared memory: none. Barriers: none.
template <class R, int Experts>
MOE_FN RowTurns<R> masked_row_turns(RowTurns<R> all, const i32 *valid_rows, const i32 *counts) {
  const u32 expert = crew_index<R>() % Experts;
  const u32 capacity = (all.end_row + Experts - 1) / Experts;
  const u32 end = expert * capacity + clamp_rows(capacity, counts + expert);
  RowTurns<R> turns = valid_row_turns(all, valid_rows);
  turns.end_row = min(turns.end_row, end);
  return turns;
}

// The lanes look at 32 of the crew's turns at once, so that a stretch of padding costs one load.
template <class R> struct IndexedTurns {
  RowTurns<R> turns; // at the first of those
  const i32 *m_indices;
  u32 live; // a bit for each of them that is left to do, the first highest

  MOE_FN u32 look() const {
    const u64 row = turns.current.row + u64{31 - thread_index() % 32} * turns.step;
    return ballot(row < turns.end_row && m_indices[row] >= 0);
  }
  MOE_FN void skip_padding() {
    while (live == 0 && turns.current.row + u64{32} * turns.step < turns.end_row) {
      turns.current = turns.after(32);
      live = look();
    }
  }

  MOE_FN IndexedTurns begin() const { return *this; }
  MOE_FN u32 end() const { return 0; }
  MOE_FN LiveRow<R> operator*() const { return turns.after(31 - highest_bit(live)); }
  MOE_FN bool operator!=(u32 none) const { return live != none; }
  MOE_FN void operator++() {
    live ^= 1U << highest_bit(live);
    skip_padding();
  }
};

// Called by: all lanes of a warp. Shared memory: none. Barriers: none.
template <class R>
MOE_FN IndexedTurns<R> indexed_row_turns(RowTurns<R> all, const i32 *valid_rows, const i32 *m_indices) {
  IndexedTurns<R> indexed = {valid_row_turns(all, valid_rows), m_indices, 0};
  indexed.live = indexed.look();
  indexed.skip_padding();
  return indexed;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, InputForm Form> MOE_FN auto load_row_operands(LiveRow<R> row) {
  return load_runs<R, Form, typename R::Element>(row, takes_vectors<R>(row.operands, 0), [&](int vector) {
    return row.operands + vector * (R::kThreads * R::kLength * kSpread<Form>);
  });
}

} // namespace moe
