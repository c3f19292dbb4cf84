// A range of one value or of none, for the steps that only some blocks take.
#pragma once

#include "core/types.cuh"

namespace moe {

template <class T> struct AtMostOne {
  T value;
  bool is_there;

  MOE_FN AtMostOne begin() const { return *this; }
  MOE_FN bool end() const { return false; }
  MOE_FN T operator*() const { return value; }
  MOE_FN bool operator!=(bool at_end) const { return is_there != at_end; }
  MOE_FN void operator++() { is_there = false; }
};

} // namespace moe
