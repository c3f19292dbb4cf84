// What the kernel draws, against exact probabilities. The seeds are fixed, so the results are too.
#include <cfloat>
#include <cmath>
#include <set>

#include "Check/ArgumentTensors.h"
#include "Common/Args.h"
#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Compiler/Emit/DeviceLibrary.h"
#include "Distributions/SamplingState.h"
#include "Emulator/Sanitized.h"
#include "Kinds/Router/Philox.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

using Words = std::array<std::uint32_t, 4>;

TEST(Philox, KernelAndReferenceGiveTheKnownAnswersOfRandom123) {
  struct KnownAnswer {
    Words counter;
    std::array<std::uint32_t, 2> key;
    Words answer;
  };
  constexpr auto kAnswers = std::to_array<KnownAnswer>({
      {{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
      {{~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
      {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
       {0xa4093822, 0x299f31d0},
       {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
  });
  const std::string code = R"(#include "route/sample.cuh"
extern "C" __global__ void probe(const unsigned *counter, const unsigned *key, unsigned *out) {
  const auto join = [](const unsigned *halves) { return moe::u64{halves[1]} << 32 | halves[0]; };
  const moe::Sampler sampler = {join(key), static_cast<moe::i64>(join(counter + 2)), moe::Sampler::kDraw};
  const auto words = moe::random_words(sampler, counter[1], counter[0]);
  out[moe::thread_index() % 4] = words.at[moe::thread_index() % 4];
}
)";
  const auto probe = sanitized_emulator().load({.name = "probe", .source = with_templates(code), .threads = 32});
  for (KnownAnswer known : kAnswers) {
    Words words = {};
    std::array buffers = {known.counter.data(), known.key.data(), words.data()};
    std::array<void *, 3> parameters = {};
    std::ranges::transform(buffers, parameters.begin(), [](auto &buffer) { return static_cast<void *>(&buffer); });
    probe->launch(1, parameters.data(), nullptr);
    EXPECT_EQ(words, known.answer);
    EXPECT_EQ(philox(known.counter, known.key), known.answer);
  }
}

constexpr int kExperts = 6;
constexpr int kTopK = 3;
constexpr int kRows = 20000;
constexpr std::array<double, kExperts> kProbabilities = {0.35, 0.05, 0.2, 0.1, 0.05, 0.25};
// What chi-square exceeds once in a thousand times.
constexpr double kLimitFor29Degrees = 58.30;
constexpr double kLimitFor35Degrees = 66.62;

using Pair = std::pair<std::int64_t, std::int64_t>;
using Draws = std::vector<std::array<std::int64_t, kTopK>>;

double chi_square(const std::vector<Pair> &pairs, const std::function<double(int, int)> &probability) {
  double sum = 0;
  for (int a = 0; a < kExperts; ++a) {
    for (int b = 0; b < kExperts; ++b) {
      const double expected = probability(a, b) * static_cast<double>(pairs.size());
      const auto seen = static_cast<double>(std::ranges::count(pairs, Pair(a, b)));
      sum += seen == expected ? 0 : (seen - expected) * (seen - expected) / expected;
    }
  }
  return sum;
}

double chance_of_starting_with(int a, int b) {
  return a == b ? 0 : kProbabilities[a] * kProbabilities[b] / (1 - kProbabilities[a]);
}

double chance_of_inclusion(int expert) {
  double sum = 0;
  for (int a = 0; a < kExperts; ++a) {
    for (int b = 0; b < kExperts; ++b) {
      const double third = kProbabilities[expert] / (1 - kProbabilities[a] - kProbabilities[b]);
      sum += chance_of_starting_with(a, b) * (a == expert || b == expert ? 1 : third);
    }
  }
  return sum;
}

// Over the first experts of two lists of rows.
double dependence(const Draws &left, const Draws &right) {
  std::vector<Pair> pairs;
  pairs.reserve(left.size());
  for (std::size_t row = 0; row < left.size(); ++row)
    pairs.emplace_back(left[row][0], right[row][0]);
  return chi_square(pairs, [](int a, int b) { return kProbabilities[a] * kProbabilities[b]; });
}

class EmulatedSampling : public testing::Test {
protected:
  EmulatedSampling() {
    for (const int layer : {0, 1})
      state.set(layer, kProbabilities);
  }

  [[nodiscard]] Draws draw(int layer, int rows = kRows) const {
    const DeviceCall call(spec_, *emulator_, sample_inputs(spec_, rows, Sample::Ordinary, 0));
    auto args = args_of<RouteArgs>(spec_, call);
    state.bind(layer, args);
    launch_with(plan_, args);
    const Tensor ids = call.outputs().at("ids");
    Draws draws(rows);
    for (int i = 0; i < rows * kTopK; ++i)
      draws[i / kTopK][i % kTopK] = ids.integer(i);
    return draws;
  }

private:
  RouterSpec spec_ = {.experts = kExperts, .top_k = kTopK, .select = Select::Sample};
  std::shared_ptr<const Emulator> emulator_ = std::make_shared<Emulator>(sanitized_emulator());
  // A lane for each row is by far the quickest to emulate.
  Plan plan_ = {spec_, *emulator_, std::ranges::min(legal_schedules(spec_), {}, [](const Schedule &schedule) {
                  return route_of(schedule).lanes;
                })};

protected:
  const SamplingState state = {kExperts, 2, 2024, emulator_};
};

TEST_F(EmulatedSampling, FrequenciesAreThoseOfDrawingWithoutReplacement) {
  const Draws draws = draw(0);
  std::vector<Pair> pairs;
  std::array<int, kExperts> included = {};
  for (const auto &ids : draws) {
    pairs.emplace_back(ids[0], ids[1]);
    for (const std::int64_t id : ids)
      ++included.at(id);
  }
  EXPECT_LT(chi_square(pairs, chance_of_starting_with), kLimitFor29Degrees);
  const auto reversed = [](int a, int b) { return chance_of_starting_with(b, a); };
  EXPECT_GT(chi_square(pairs, reversed), kLimitFor29Degrees) << "there are too few rows to tell the order of a pair";

  for (int expert = 0; expert < kExperts; ++expert) {
    const double chance = chance_of_inclusion(expert);
    EXPECT_NEAR(included[expert], kRows * chance, 4 * std::sqrt(kRows * chance * (1 - chance))) << "expert " << expert;
  }
}

TEST_F(EmulatedSampling, RowsLayersAndStepsAreIndependent) {
  const Draws first = draw(0);
  EXPECT_TRUE(draw(0) == first) << "only advance() moves the offset";
  EXPECT_GT(dependence(first, first), kLimitFor35Degrees);

  for (const int distance : {1, 32, 128}) {
    std::array<Draws, 2> halves;
    for (int row = 0; row < kRows / 256 * 256; ++row)
      halves[row / distance % 2].push_back(first[row]);
    EXPECT_LT(dependence(halves[0], halves[1]), kLimitFor35Degrees) << "rows " << distance << " apart";
  }

  const Draws other_layer = draw(1);
  EXPECT_LT(dependence(first, other_layer), kLimitFor35Degrees) << "layers";

  state.advance(nullptr);
  const Draws next = draw(0);
  EXPECT_LT(dependence(first, next), kLimitFor35Degrees) << "steps";
  EXPECT_LT(dependence(other_layer, draw(1)), kLimitFor35Degrees) << "steps of the last layer";
  // These would be equal if the offset were added to the seed or to the row.
  EXPECT_LT(dependence(other_layer, next), kLimitFor35Degrees) << "a layer, and the next step of the one before";
  EXPECT_LT(dependence({first.begin() + 1, first.end()}, next), kLimitFor35Degrees) << "a row, and the next step's";
}

TEST_F(EmulatedSampling, RoundRobinIsExactlyEvenAndARefusalChangesNothing) {
  state.set("balanced");
  EXPECT_TRUE(refuses("layer 0", [&] { state.set(0, std::array<double, kExperts>{1, -1, 1, 1, 1, 1}); }));
  EXPECT_TRUE(refuses("layer must be from 0 to 1, not 2", [&] { state.set(2, kProbabilities); }));
  for (int step = 0; step < 3; ++step) {
    int turn = step;
    for (const auto &ids : draw(0, 200))
      for (const std::int64_t id : ids)
        ASSERT_EQ(id, turn++ % kExperts) << "step " << step;
    state.advance(nullptr);
  }
}

TEST(EmulatedBadDistributions, StillGiveDistinctIdsInRangeWithThePositiveExpertsFirst) {
  constexpr int kMany = 70;
  constexpr int kFewRows = 9;
  const RouterSpec spec = {.experts = kMany, .top_k = 5, .select = Select::Sample};
  const Emulator emulator = sanitized_emulator();
  Tensors inputs = sample_inputs(spec, kFewRows, Sample::Ordinary, 0);
  inputs.at("seed").set(1, -0x1p63);
  Tensor &distribution = inputs.at("distribution");

  for (const Schedule &schedule : one_of_each_family(spec)) {
    const Plan plan(spec, emulator, schedule);
    for (const double most : {double{NAN}, -1.0, 0.0, -0.0, -HUGE_VAL, HUGE_VAL}) {
      for (const double rare : {most, 1e-44, double{FLT_MAX}, HUGE_VAL}) {
        distribution = Tensor::of(DType::F32, {kMany}, std::vector(kMany, most));
        distribution.set(kMany - 1, rare);
        const Tensor ids = run_plan(plan, emulator, inputs).at("ids");
        for (std::int64_t first = 0; first < ids.size(); first += spec.top_k) {
          SCOPED_TRACE(testing::Message() << schedule.name() << ", " << rare << " among " << most);
          std::set<std::int64_t> distinct;
          for (int column = 0; column < spec.top_k; ++column)
            distinct.insert(ids.integer(first + column));
          ASSERT_EQ(std::ssize(distinct), spec.top_k);
          ASSERT_GE(*distinct.begin(), 0);
          ASSERT_LT(*distinct.rbegin(), kMany);
          ASSERT_TRUE(most > 0 || !(rare > 0) || ids.integer(first) == kMany - 1);
        }
      }
    }
  }
}

} // namespace
} // namespace moegen::test
