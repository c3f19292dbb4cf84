// The block in plain float64 on the host, a token at a time: no ranks, copies, sort or padding.
#ifndef MOEGEN_EXAMPLES_AFMOE_REFERENCE_H
#define MOEGEN_EXAMPLES_AFMOE_REFERENCE_H

#include <span>
#include <vector>

#include "model.h"

namespace afmoe {

struct Route {
  std::vector<int> experts;
  std::vector<double> weights;
  double margin = 0; // by which the last winner's key beats the first loser's
};

Route reference_route(const Model &model, std::span<const Bf16> token);
std::vector<double> reference_block(const Model &model, std::span<const Bf16> token);

} // namespace afmoe

#endif
