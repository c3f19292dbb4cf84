// Random tokens, with what the GPU must make of them.
#ifndef MOEGEN_EXAMPLES_AFMOE_BATCH_H
#define MOEGEN_EXAMPLES_AFMOE_BATCH_H

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "model.h"
#include "placement.h"

namespace afmoe {

// Inputs are exact and sums are in f32. That leaves three roundings to bf16, of up to 2^-8 each: the gate and up
// projections, and the activation. Their errors are independent, so about a third of this is usual.
constexpr double kTolerance = 3 * 0x1p-8;

struct Batch {
  Batch(const Model &model, const Placement &placement, int rows, std::mt19937 &random);

  // The worst row's error relative to its norm. It is infinite for a NaN, or for a padding row that is not zero.
  [[nodiscard]] double error(std::span<const double> output) const;

  int rows;
  int hidden;
  int near_ties = 0;                         // tokens that were drawn again
  std::vector<Bf16> tokens;                  // [rows, hidden]
  std::vector<std::vector<double>> expected; // [rows][hidden]
  std::vector<std::int32_t> load;            // [routed_copies]
};

} // namespace afmoe

#endif
