// Moving another router on to its next deal, which saves a launch.
#pragma once

#include "core/intrinsics/wide_atomic.cuh"
#include "core/layout.cuh"

namespace moe {

// Called by: every thread that has a row. Shared memory: none. Barriers: none.
template <class L> MOE_FN void advance_turn(Row row, i64 *turn) {
  // Given one address for all lanes, the assembler would first count the lanes that add.
  atomic_add_if(row.exists && row.index == 0 && L::lane() == 0, turn + L::lane(), 1);
}

} // namespace moe
