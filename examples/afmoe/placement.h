// Where the copies of each expert live, as an expert-parallel load balancer (EPLB) would decide.
#ifndef MOEGEN_EXAMPLES_AFMOE_PLACEMENT_H
#define MOEGEN_EXAMPLES_AFMOE_PLACEMENT_H

#include <cstdint>
#include <vector>

#include "model.h"

namespace afmoe {

constexpr int kRanks = 4;
constexpr int kExtraCopies = 8;
constexpr int kReplicaWidth = 1 + kExtraCopies;

// Each copy has a physical id: first the routed experts, then their extra copies, then the shared experts.
// Copy p is local expert p / kRanks of rank p % kRanks.
struct Placement {
  explicit Placement(const Model &model);

  [[nodiscard]] int copies() const { return static_cast<int>(expert_of.size()); }
  [[nodiscard]] int local_experts() const { return (copies() + kRanks - 1) / kRanks; }

  int routed_copies;
  std::vector<int> expert_of;              // [copies]
  std::vector<std::int32_t> replica_map;   // [experts, kReplicaWidth]
  std::vector<std::int32_t> replica_count; // [experts]
};

} // namespace afmoe

#endif
