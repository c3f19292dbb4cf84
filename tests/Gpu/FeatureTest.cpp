#include "Common/Features.h"
#include "Common/Routers.h"
#include "Gpu/GpuTest.h"

namespace moegen::test {
namespace {

// NOLINTNEXTLINE(misc-multiple-inheritance): this is how GoogleTest gives a fixture parameters.
class GpuFeature : public GpuTest, public testing::WithParamInterface<Feature> {
protected:
  const RouterSpec spec = RouterSpec::from_json(GetParam().spec);
};

TEST_P(GpuFeature, ThePreparedRouterMatchesTheReference) {
  const Router router(spec, 0);
  for (const std::int64_t rows : {1, 129, 4099})
    for (const Sample kind : {Sample::Ordinary, Sample::Hard})
      EXPECT_TRUE(routes_samples_right(router, rows, kind)) << rows << " rows";
}

INSTANTIATE_TEST_SUITE_P(Features, GpuFeature, testing::ValuesIn(kFeatures), feature_name);

// One graph, captured before anything changes.
class GpuRebalancing : public GpuTest {
protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped())
      return;
    call_ = std::make_unique<DeviceCall>(spec, gpu(), inputs);
    graph_ = capture(Router(spec, 0), args_of<RouteArgs>(spec, *call_));
  }

  // The load of one replay is an input of the next.
  Tensors replay() {
    for (const char *name : {"replica_map", "replica_count", "record_load"})
      overwrite(gpu(), call_->address(name), inputs.at(name));
    stream().replay(graph_);
    Tensors outputs = call_->outputs();
    EXPECT_TRUE(routes_right(spec, inputs, outputs));
    inputs.at("load") = outputs.at("load");
    return outputs;
  }

  const RouterSpec spec =
      model_with("deepseek-v3", R"({"remap": "replicas", "count_load": true, "logical_ids": true})");
  Tensors inputs = sample_inputs(spec, 300, Sample::Ordinary, 0);

private:
  std::unique_ptr<DeviceCall> call_;
  cuda::Owned graph_;
};

TEST_F(GpuRebalancing, ReplaySeesNewReplicas) {
  const Tensors before = replay();
  Tensor &map = inputs.at("replica_map");
  for (std::int64_t i = 0; i < map.size(); ++i)
    map.set(i, static_cast<double>((map.integer(i) + 7) % inputs.at("load").size()));
  const Tensors moved = replay();
  EXPECT_FALSE(moved.at("ids") == before.at("ids"));

  for (int expert = 0; expert < spec.experts; ++expert)
    inputs.at("replica_count").set(expert, 1 + expert % 3);
  const Tensors spread = replay();
  EXPECT_FALSE(spread.at("ids") == moved.at("ids"));
  EXPECT_TRUE(spread.at("logical_ids") == before.at("logical_ids"));
}

TEST_F(GpuRebalancing, ReplaySeesRecordLoad) {
  for (const bool recording : {true, false, true}) {
    const Tensor before = inputs.at("load");
    inputs.at("record_load").set(0, recording ? 1 : 0);
    EXPECT_EQ(replay().at("load") != before, recording);
  }
}

} // namespace
} // namespace moegen::test
