// Runs an AfMoE MoE block as each of four expert-parallel ranks in turn, and checks their sum against float64.
// The block itself is Block::enqueue, in block.cpp.
//
//   build/bin/moegen-example-afmoe examples/afmoe/config.json
#include <algorithm>
#include <cstdio>
#include <span>
#include <stdexcept>

#include "batch.h"
#include "block.h"

namespace afmoe {
namespace {

// What an all-reduce would give.
std::vector<double> sum(std::span<const RankResult> ranks) {
  std::vector<double> total(ranks.front().output.size());
  for (const RankResult &rank : ranks)
    std::ranges::transform(total, rank.output, total.begin(), std::plus());
  return total;
}

bool report(const Batch &batch, std::span<const RankResult> ranks) {
  const double error = batch.error(sum(ranks));
  const bool counted = std::ranges::all_of(ranks, [&](const RankResult &rank) { return rank.load == batch.load; });
  std::printf("%2d rows: error %.4f, load counts %s, near ties drawn again: %d\n", batch.rows, error,
              counted ? "exact" : "WRONG", batch.near_ties);
  return error <= kTolerance && counted;
}

void run(const char *config_path) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): every run is to be the same.
  const Model model(config_path, random);
  const Placement placement(model);
  Block block(model, placement);
  std::printf("Top %d of %d experts, %d extra copies and %d shared, %d x %d each, on %d ranks. Tolerance: %.4f\n",
              model.routing.top_k, model.routing.experts, kExtraCopies, model.shared, model.hidden, model.width, kRanks,
              kTolerance);

  // Each has tokens of its own, so that what one replay leaves behind cannot pass for the next one's answer.
  std::vector<Batch> batches;
  for (const int rows : {kMaxRows, 1, 0, 37})
    batches.emplace_back(model, placement, rows, random);

  std::vector<std::vector<RankResult>> results(batches.size());
  for (int rank = 0; rank < kRanks; ++rank) {
    block.become_rank(rank);
    for (std::size_t i = 0; i < batches.size(); ++i)
      results[i].push_back(block.run(batches[i].tokens));
  }

  bool passed = true;
  for (std::size_t i = 0; i < batches.size(); ++i)
    passed &= report(batches[i], results[i]);
  if (!passed)
    throw std::runtime_error("the ranks do not match the float64 block");

  const double control = batches[0].error(sum(std::span(results[0]).subspan(1)));
  std::printf("Without rank 0, which must fail: error %.4f\n", control);
  if (control <= kTolerance)
    throw std::runtime_error("the check did not notice a missing rank");
  std::printf("The ranks add up to the float64 block, in %zu replays of one graph.\n", kRanks * batches.size());
}

} // namespace
} // namespace afmoe

int main(int argc, char **argv) try {
  if (argc != 2)
    throw std::runtime_error("usage: moegen-example-afmoe CONFIG_JSON");
  afmoe::run(argv[1]);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
