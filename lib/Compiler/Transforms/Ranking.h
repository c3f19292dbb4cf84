// What the schedule pass does for the rank method.
#pragma once

#include "Compiler/IR/Dialect.h"

namespace moegen::moe {

// Whether these groups are judged in registers, and so need no row in shared memory.
bool keeps_whole_lanes(KeepGroupsOp groups, SpreadAttr spread);

// Replaces top_k by rank. Its finalists wait to be ranked, so it takes in the work on the winners that they can do
// meanwhile. Rows must have been shared.
void select_by_rank(TopKOp top_k);

} // namespace moegen::moe
