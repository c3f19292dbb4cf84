#include <set>

#include "Common/ScopedVariable.h"
#include "Gpu/GpuTest.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

constexpr int kExperts = 64;
constexpr int kTopK = 4;
constexpr int kLayers = 3;
constexpr std::int64_t kRows = 200;

// A step in one graph: each layer routes the same logits, and then the offsets move on.
class Model {
public:
  Model(const Gpu &gpu, const cuda::Stream &stream, std::uint64_t seed)
      : distributions(kExperts, kLayers, seed, 0), gpu_(gpu), stream_(stream) {
    const Router router(spec_, 0);
    for (int layer = 0; layer < kLayers; ++layer)
      calls_.emplace_back(spec_, gpu, inputs_);
    graph_ = stream.capture([&] {
      for (int layer = 0; layer < kLayers; ++layer)
        router.launch(bound_args(layer), stream.handle());
      distributions.advance(stream.handle());
    });
  }

  // Each layer's ids, once the reference has agreed, given the state that was on the device before the replay.
  [[nodiscard]] std::vector<Tensor> step() const {
    std::vector<Tensors> inputs;
    inputs.reserve(kLayers);
    for (int layer = 0; layer < kLayers; ++layer)
      inputs.push_back(inputs_of(layer));
    stream_.replay(graph_);
    std::vector<Tensor> ids;
    for (int layer = 0; layer < kLayers; ++layer) {
      const Tensors outputs = calls_[layer].outputs();
      EXPECT_TRUE(routes_right(spec_, inputs[layer], outputs)) << "layer " << layer;
      ids.push_back(outputs.at("ids"));
    }
    return ids;
  }

  [[nodiscard]] Tensor top_k_ids() const {
    const Router plain({.experts = kExperts, .top_k = kTopK}, 0);
    const DeviceCall call(plain.spec(), gpu_, inputs_);
    plain.launch(args_of<RouteArgs>(plain.spec(), call), stream_.handle());
    return call.outputs().at("ids");
  }

  Distributions distributions;

private:
  [[nodiscard]] RouteArgs bound_args(int layer) const {
    auto args = args_of<RouteArgs>(spec_, calls_[layer]);
    distributions.bind(layer, args);
    return args;
  }

  [[nodiscard]] Tensors inputs_of(int layer) const {
    Tensors inputs = inputs_;
    const auto download = [&](const char *name, const void *source) {
      gpu_.copy(inputs.at(name).bytes.data(), source, inputs.at(name).bytes.size());
    };
    const RouteArgs args = bound_args(layer);
    download("distribution", args.distribution);
    download("seed", args.seed);
    download("sample_mode", args.sample_mode);
    return inputs;
  }

  const Gpu &gpu_;
  const cuda::Stream &stream_;
  RouterSpec spec_ = {.experts = kExperts, .top_k = kTopK, .select = Select::Sample};
  Tensors inputs_ = sample_inputs(spec_, kRows, Sample::Ordinary, 0);
  std::vector<DeviceCall> calls_;
  cuda::Owned graph_;
};

std::set<std::int64_t> experts_in(const Tensor &ids) {
  std::set<std::int64_t> experts;
  for (std::int64_t i = 0; i < ids.size(); ++i)
    experts.insert(ids.integer(i));
  return experts;
}

using GpuDistributions = GpuTest;

TEST_F(GpuDistributions, EveryLayerOfEveryReplayDrawsAfresh) {
  const Model model(gpu(), stream(), 1);
  std::set<std::string> draws;
  for (int step = 0; step < 4; ++step)
    for (const Tensor &ids : model.step())
      draws.insert(ids.bytes);
  EXPECT_EQ(draws.size(), 4U * kLayers);
}

TEST_F(GpuDistributions, RanksWithOneSeedDrawAlike) {
  const Model first(gpu(), stream(), 1);
  const Model second(gpu(), stream(), 1);
  const Model stranger(gpu(), stream(), 2);
  for (int step = 0; step < 3; ++step) {
    const std::vector<Tensor> ids = first.step();
    EXPECT_TRUE(second.step() == ids) << "step " << step;
    EXPECT_FALSE(stranger.step() == ids) << "step " << step;
  }
}

TEST_F(GpuDistributions, OneGraphSwitchesBetweenRealDrawnAndRoundRobinWithNoCompile) {
  Model model(gpu(), stream(), 1);
  const Tensor real = model.top_k_ids();
  const TemporaryFolder empty;
  const ScopedVariable cache("MOEGEN_CACHE_DIR", (empty / "cache").string());
  const ScopedVariable no_compiles("MOEGEN_CACHE_ONLY", "1");

  model.distributions.set("real");
  for (const Tensor &ids : model.step())
    EXPECT_TRUE(ids == real);

  model.distributions.set("balanced");
  for (const Tensor &ids : model.step())
    for (std::int64_t i = 0; i < ids.size(); ++i)
      ASSERT_EQ(ids.integer(i), (1 + i) % kExperts) << "one step has passed, so the offset is 1";

  model.distributions.set("uniform");
  std::vector<double> only_four(kExperts);
  only_four[5] = only_four[6] = only_four[40] = only_four[63] = 3;
  model.distributions.set(1, only_four);
  const std::vector<Tensor> drawn = model.step();
  EXPECT_EQ(experts_in(drawn[1]), (std::set<std::int64_t>{5, 6, 40, 63}));
  for (const int layer : {0, 2}) {
    EXPECT_EQ(std::ssize(experts_in(drawn[layer])), kExperts);
    EXPECT_FALSE(drawn[layer] == real);
  }
  EXPECT_FALSE(std::filesystem::exists(empty / "cache"));
}

// Each layer moves the next one on, so the graph has nothing but routers, one right behind another under PDL.
TEST_F(GpuDistributions, OneGraphDealsAfreshAndCountsWithNoCompile) {
  const RouterSpec spec = {
      .experts = kExperts, .top_k = kTopK, .deck = true, .advance_next = true, .count_logical = true};
  const Router router(spec, 0);
  Distributions distributions(spec, kLayers, 1, 0);
  const Tensors sample = sample_inputs(spec, kRows, Sample::Ordinary, 0);
  std::vector<DeviceCall> calls;
  std::vector<RouteArgs> args;
  for (int layer = 0; layer < kLayers; ++layer) {
    args.push_back(args_of<RouteArgs>(spec, calls.emplace_back(spec, gpu(), sample)));
    distributions.bind(layer, args.back());
  }
  for (int layer = 0; layer < kLayers; ++layer) // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast)
    args[layer].next_turn = const_cast<std::int64_t *>(args[(layer + 1) % kLayers].deck_turn);
  const cuda::Owned graph = stream().capture([&] {
    for (const RouteArgs &of_layer : args)
      router.launch(of_layer, stream().handle());
  });
  const TemporaryFolder empty;
  const ScopedVariable cache("MOEGEN_CACHE_DIR", (empty / "cache").string());
  const ScopedVariable no_compiles("MOEGEN_CACHE_ONLY", "1");

  RouterSpec checked = spec;
  checked.advance_next = false;
  std::set<std::string> batches;
  for (const char *source : {"zipf:0.5", "zipf:0.5", "balanced", "rank:8:50%", "real"}) {
    distributions.set(source);
    Tensors inputs = sample;
    const auto download = [&](const char *name, const void *place) {
      gpu().copy(inputs.at(name).bytes.data(), place, inputs.at(name).bytes.size());
    };
    download("deck", args[1].deck);
    download("logical_load", args[1].logical_load);
    stream().replay(graph);
    download("deck_turn", args[1].deck_turn); // as layer 0 has left it
    EXPECT_TRUE(routes_right(checked, inputs, calls[1].outputs())) << source;
    batches.insert(calls[1].outputs().at("ids").bytes);
  }
  EXPECT_EQ(batches.size(), 5U);
}

} // namespace
} // namespace moegen::test
