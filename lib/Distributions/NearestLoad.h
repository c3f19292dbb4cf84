// The whole numbers of slots that come nearest to some shares, where a row has different experts from a few groups.
#pragma once

#include <span>
#include <vector>

#include "moegen/spec.h"

namespace moegen {

// What a deck needs to know of its router.
struct DeckShape {
  int experts, top_k, groups, groups_kept, rows;

  explicit DeckShape(const RouterSpec &spec);

  [[nodiscard]] int group_size() const { return experts / groups; }
  [[nodiscard]] int slots() const { return rows * top_k; }
};

struct Quotas {
  std::vector<int> groups;  // how many rows keep each group
  std::vector<int> experts; // how many rows have each expert
};

// An expert that would need more rows than its group can have gets them all. The others share what it cannot take, in
// proportion, and those whose share is 0 get only what no other can take.
Quotas nearest_quotas(const DeckShape &shape, std::span<const float> shares);

} // namespace moegen
