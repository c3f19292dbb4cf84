#include "reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace afmoe {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double dot(std::span<const double> x, const Bf16 *row) {
  return std::transform_reduce(x.begin(), x.end(), row, 0.0, std::plus(),
                               [](double a, Bf16 b) { return a * widen(b); });
}

void add_expert(const Model &model, int expert, double weight, std::span<const double> x, std::span<double> sum) {
  const Bf16 *gate = &model.pool[Model::expert_start(expert)];
  const Bf16 *up = gate + model.matrix_size();
  const Bf16 *down = up + model.matrix_size();
  std::vector<double> activated(model.width);
  for (std::int64_t i = 0; i < model.width; ++i) {
    const double g = dot(x, gate + i * model.hidden);
    activated[i] = g * sigmoid(g) * dot(x, up + i * model.hidden);
  }
  for (std::int64_t i = 0; i < model.hidden; ++i)
    sum[i] += weight * dot(activated, down + i * model.width);
}

} // namespace

Route reference_route(const Model &model, std::span<const Bf16> token) {
  const moegen::RouterSpec &spec = model.routing;
  std::vector<double> scores(spec.experts);
  for (std::int64_t expert = 0; expert < spec.experts; ++expert)
    scores[expert] = sigmoid(std::transform_reduce(token.begin(), token.end(), &model.gate[expert * model.hidden], 0.0,
                                                   std::plus(), [](Bf16 a, double b) { return widen(a) * b; }));

  // The bias chooses the experts, but is no part of their weights.
  const auto key = [&](int expert) { return scores[expert] + model.bias[expert]; };
  std::vector<int> order(spec.experts);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), key);

  Route route;
  route.experts.assign(order.begin(), order.begin() + spec.top_k);
  route.margin = spec.top_k < spec.experts ? key(order[spec.top_k - 1]) - key(order[spec.top_k]) : INFINITY;
  double total = spec.epsilon;
  for (const int expert : route.experts)
    total += scores[expert];
  for (const int expert : route.experts)
    route.weights.push_back(spec.scale * scores[expert] / (spec.renormalize ? total : 1));
  return route;
}

std::vector<double> reference_block(const Model &model, std::span<const Bf16> token) {
  std::vector<double> x(model.hidden);
  std::ranges::transform(token, x.begin(), widen);
  const Route route = reference_route(model, token);
  std::vector<double> sum(model.hidden);
  for (int i = 0; i < model.routing.top_k; ++i)
    add_expert(model, route.experts[i], route.weights[i], x, sum);
  for (int i = 0; i < model.shared; ++i)
    add_expert(model, model.routing.experts + i, 1, x, sum);
  return sum;
}

} // namespace afmoe
