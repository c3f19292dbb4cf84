#include "placement.h"

#include <algorithm>
#include <numeric>

namespace afmoe {

Placement::Placement(const Model &model)
    : routed_copies(model.routing.experts + kExtraCopies), expert_of(model.routing.experts),
      replica_map(model.routing.experts * kReplicaWidth, -1), replica_count(model.routing.experts) {
  const int experts = model.routing.experts;
  std::iota(expert_of.begin(), expert_of.end(), 0);

  // With random weights, the experts with the highest biases are the busiest. Five of them get the extra copies.
  std::vector<int> busiest = expert_of;
  std::ranges::sort(busiest, std::greater(), [&](int expert) { return model.bias[expert]; });
  for (int i = 0; i < kExtraCopies; ++i)
    expert_of.push_back(busiest[i % std::min(experts, 5)]);
  for (int i = 0; i < model.shared; ++i)
    expert_of.push_back(experts + i);

  for (int copy = 0; copy < routed_copies; ++copy) {
    const int expert = expert_of[copy];
    replica_map[expert * kReplicaWidth + replica_count[expert]++] = copy;
  }
}

} // namespace afmoe
