// Blocks of one launch that do different work.
#pragma once

#include "core/intrinsics/leave.cuh"

namespace moe {

// A range with one element in the blocks that have a role, and none in the others. Those that have it end with it.
struct Role {
  bool is_mine;

  MOE_FN Role begin() const { return *this; }
  MOE_FN Role end() const { return *this; }
  MOE_FN Role operator*() const { return *this; }
  MOE_FN bool operator!=(Role /*end*/) const { return is_mine; }
  MOE_FN void operator++() {
    leave();
    is_mine = false;
  }
};

} // namespace moe
