#include "Distributions/BalancedDeck.h"

#include <set>

namespace moegen {
namespace {

// Reverses the digits of `index`, whose bases are the prime factors of `count`, least first. So 0, 1, 2 and so on
// visit the halves in turn, and the quarters, and so on down: for 12, they give 0 6 3 9 1 7 4 10 2 8 5 11.
int scattered(int index, int count) {
  int place = 0;
  for (int base = 2; count > 1; ++base)
    for (; count % base == 0; index /= base) {
      count /= base;
      place += index % base * count;
    }
  return place;
}

std::vector<int> scattered_order(int count) {
  std::vector<int> order(count);
  for (int index = 0; index < count; ++index)
    order[index] = scattered(index, count);
  return order;
}

} // namespace

std::vector<std::int32_t> balanced_deck(const DeckShape &shape) {
  const std::vector<int> groups = scattered_order(shape.groups);
  const std::vector<int> members = scattered_order(shape.group_size());
  using LoadAndTurn = std::pair<int, int>;
  std::set<LoadAndTurn> waiting;
  for (int turn = 0; turn < shape.groups; ++turn)
    waiting.emplace(0, turn);

  std::vector<std::int32_t> ids;
  ids.reserve(shape.slots());
  std::vector<LoadAndTurn> kept(std::min(shape.groups_kept, shape.top_k));
  for (int row = 0; row < shape.rows; ++row) {
    for (LoadAndTurn &group : kept)
      group = waiting.extract(waiting.begin()).value();
    for (int column = 0; column < shape.top_k; ++column) {
      auto &[load, turn] = kept[column % kept.size()];
      ids.push_back(groups[turn] * shape.group_size() + members[load++ % shape.group_size()]);
    }
    waiting.insert(kept.begin(), kept.end());
  }
  return ids;
}

} // namespace moegen
