// What a router's sort shares with the sort alone.
#pragma once

#include <numeric>

#include "Common/KindCases.h"
#include "Kinds/Sort/Spec.h"

namespace moegen::test {

// A router and a sort name these fields alike.
template <class Struct> Struct with_sort(Dice &dice, Struct spec) {
  spec.sort =
      pick(dice, {Sort::Blocks, Sort::Blocks, Sort::Ragged, Sort::Ragged, Sort::Aligned, Sort::Masked, Sort::Ranks});
  if (spec.sort == Sort::Ranks) {
    spec.sort_ranks = std::gcd(spec.experts, pick(dice, {6, 240, kMostRanks}));
    return spec;
  }
  spec.sort_map = any<SortMap>(dice);
  spec.sort_positions = dice.chance(0.5);
  spec.sort_block_tables = spec.sort == Sort::Ragged && dice.chance(0.5);
  if (spec.sort_map == SortMap::Drop && dice.chance(0.5))
    spec.sort_local_experts = random_size(dice, spec.experts);
  return spec;
}

// Of a sort whose `sorted_length` may be more than the least.
Promise fills_a_longer_length();

} // namespace moegen::test
