#include "batch.h"

#include <algorithm>
#include <cmath>
#include <future>

#include "reference.h"

namespace afmoe {
namespace {

// In f32, a near tie may rightly fall either way, so such a token has no one answer to check. By the accuracy that
// the docs promise for the gate and the router, keys this far apart cannot swap at a hidden size of up to 8192.
constexpr double kNearTie = 1e-4;

// The rule of `remap: replicas`.
int chosen_copy(const Placement &placement, int expert, std::uint32_t row) {
  const std::uint32_t hash = row * 2654435769U;
  return placement.replica_map[expert * kReplicaWidth + hash % placement.replica_count[expert]];
}

} // namespace

Batch::Batch(const Model &model, const Placement &placement, int rows, std::mt19937 &random)
    : rows(rows), hidden(model.hidden), load(placement.routed_copies) {
  std::vector<std::future<std::vector<double>>> outputs;
  for (int row = 0; row < rows;) {
    const std::vector<Bf16> token = random_bf16(hidden, 1, random);
    const Route route = reference_route(model, token);
    if (route.margin < kNearTie) {
      ++near_ties;
      continue;
    }
    tokens.insert(tokens.end(), token.begin(), token.end());
    outputs.push_back(std::async(std::launch::async, [&model, token] { return reference_block(model, token); }));
    for (const int expert : route.experts)
      ++load[chosen_copy(placement, expert, row)];
    ++row;
  }
  for (auto &output : outputs)
    expected.push_back(output.get());
}

double Batch::error(std::span<const double> output) const {
  if (!std::ranges::all_of(output, [](double value) { return std::isfinite(value); }) ||
      !std::ranges::all_of(output.subspan(tokens.size()), [](double value) { return value == 0; }))
    return INFINITY;
  double worst = 0;
  for (int row = 0; row < rows; ++row) {
    double difference = 0;
    double norm = 0;
    for (int i = 0; i < hidden; ++i) {
      difference += std::pow(output[row * hidden + i] - expected[row][i], 2);
      norm += std::pow(expected[row][i], 2);
    }
    worst = std::max(worst, std::sqrt(difference / norm));
  }
  return worst;
}

} // namespace afmoe
