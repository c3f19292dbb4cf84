// What a router's sort shares with the sort alone.
#pragma once

#include "Common/KindCases.h"
#include "Kinds/Sort/Spec.h"

namespace moegen::test {

// A router and a sort name these fields alike.
template <class Struct> Struct with_sort(Dice &dice, Struct spec) {
  spec.sort = pick(dice, {Sort::Blocks, Sort::Ragged});
  spec.sort_map = any<SortMap>(dice);
  return spec;
}

// Of a sort in blocks, whose `sorted_length` may be more than the least.
Promise fills_a_longer_length();

} // namespace moegen::test
