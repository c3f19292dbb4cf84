#include "Check/ArgumentTensors.h"
#include "Common/Routers.h"
#include "Gpu/GpuTest.h"
#include "Tuning/Verify.h"

namespace moegen::test {
namespace {

struct Model {
  const char *label;
  const char *name;
  const char *fields;
};

// NOLINTNEXTLINE(misc-multiple-inheritance): this is how GoogleTest gives a fixture parameters.
class GpuRouting : public GpuTest, public testing::WithParamInterface<Model> {
protected:
  const RouterSpec spec = model_with(GetParam().name, GetParam().fields);
};

TEST_P(GpuRouting, MatchesTheReference) {
  const Router router(spec, 0);
  for (const std::int64_t rows : {1, 129, 4099})
    for (const Sample kind : {Sample::Ordinary, Sample::Hard})
      EXPECT_TRUE(routes_samples_right(router, rows, kind)) << rows << " rows";
}

TEST_P(GpuRouting, EveryFamilyGivesTheSameBits) {
  const std::vector<Schedule> schedules = one_of_each_family(spec);
  const std::vector<Verdict> verdicts = verify_schedules(spec, gpu(), schedules, 203, 0);
  for (std::size_t i = 0; i < schedules.size(); ++i)
    EXPECT_EQ(verdicts[i].fault.value_or(""), "") << schedules[i].name();
}

TEST_P(GpuRouting, RowsAreEqualOnBothSidesOfEachBucketEdge) {
  const Router router(spec, 0);
  const std::int64_t most_rows = fewest_rows(kBuckets.size() - 1);
  const Tensors inputs = sample_inputs(spec, most_rows, Sample::Hard, 0);
  const DeviceCall whole(spec, gpu(), inputs);
  router.launch(args_of<RouteArgs>(spec, whole), stream().handle());
  const Tensors all_rows = whole.outputs();
  ASSERT_EQ(Spec(spec)->check(inputs, all_rows, 1000).fault.value_or(""), "");

  for (std::size_t bucket = 1; bucket < kBuckets.size(); ++bucket) {
    for (const std::int64_t rows : {fewest_rows(bucket) - 1, fewest_rows(bucket)}) {
      const DeviceCall call = whole.with_private_outputs();
      auto args = args_of<RouteArgs>(spec, call);
      args.rows = rows;
      router.launch(args, stream().handle());

      Tensors expected = blank_outputs(Spec(spec)->signature(), inputs);
      for (auto &[name, tensor] : expected)
        all_rows.at(name).bytes.copy(tensor.bytes.data(), tensor.bytes.size() / most_rows * rows);
      EXPECT_TRUE(same_bits(call.outputs(), expected)) << rows << " rows";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Models, GpuRouting,
    testing::Values(Model{"DeepSeekV3", "deepseek-v3", "{}"},
                    Model{"DeepSeekV4Counted", "deepseek-v4-flash", R"({"vl_bias": "token_range", "guard": "count"})"},
                    Model{"DeepSeekV4Masked", "deepseek-v4-pro",
                          R"({"vl_bias": "token_range", "guard": "mask", "padding_id": 0, "ids_dtype": "i64",
                              "constant_tables": true})"},
                    Model{"Qwen3Bf16", "qwen3-moe", R"({"logits_dtype": "bf16", "weights_dtype": "bf16"})"},
                    Model{"Mixtral", "mixtral", "{}"}),
    [](const auto &info) { return info.param.label; });

} // namespace
} // namespace moegen::test
