#include "Common/Features.h"
#include "Common/Routers.h"
#include "Gpu/GpuTest.h"
#include "moegen/c_api.h"

namespace moegen::test {
namespace {

class GpuCApi : public GpuTest {
protected:
  using Handle = std::unique_ptr<moegen_router, decltype(&moegen_router_destroy)>;
  using DistributionsHandle = std::unique_ptr<moegen_distributions, decltype(&moegen_distributions_destroy)>;

  // For two layers of eight experts.
  static DistributionsHandle create_distributions(std::uint64_t seed) {
    moegen_distributions *distributions = nullptr;
    EXPECT_EQ(moegen_distributions_create(8, 2, seed, 0, &distributions), MOEGEN_OK) << moegen_last_error();
    return {distributions, moegen_distributions_destroy};
  }

  static Handle prepare(const RouterSpec &spec) {
    moegen_spec *c_spec = nullptr;
    moegen_router *router = nullptr;
    EXPECT_EQ(moegen_spec_from_json(spec.to_json().c_str(), &c_spec), MOEGEN_OK) << moegen_last_error();
    EXPECT_EQ(moegen_router_prepare(c_spec, 0, nullptr, &router), MOEGEN_OK) << moegen_last_error();
    moegen_spec_destroy(c_spec);
    return {router, moegen_router_destroy};
  }

  static moegen_indices to_c(const Indices &indices) { return {indices.data, indices.element_bytes}; }

  static moegen_route_args to_c(const RouteArgs &args) {
    return {.struct_size = sizeof(moegen_route_args),
            .rows = args.rows,
            .logits = args.logits,
            .weights = args.weights,
            .ids = args.ids,
            .bias = args.bias,
            .bias_vl = args.bias_vl,
            .token_ids = to_c(args.token_ids),
            .image_token_lo = args.image_token_lo,
            .valid_rows = args.valid_rows,
            .is_padding = args.is_padding,
            .image_mask = args.image_mask,
            .logit_bias = args.logit_bias,
            .expert_scale = args.expert_scale,
            .table = to_c(args.table),
            .table_rows = args.table_rows,
            .given_ids = to_c(args.given_ids),
            .distribution = args.distribution,
            .seed = args.seed,
            .sample_mode = args.sample_mode,
            .expert_map = to_c(args.expert_map),
            .replica_map = to_c(args.replica_map),
            .replica_width = args.replica_width,
            .replica_count = to_c(args.replica_count),
            .load = args.load,
            .load_size = args.load_size,
            .record_load = args.record_load,
            .packed = args.packed,
            .logical_ids = args.logical_ids,
            .dense_weights = args.dense_weights,
            .dense_logits = args.dense_logits,
            .deck = args.deck,
            .deck_experts = args.deck_experts,
            .deck_top_k = args.deck_top_k,
            .deck_turn = args.deck_turn,
            .next_turn = args.next_turn,
            .logical_load = args.logical_load,
            .replay_ids = args.replay_ids,
            .replay_stride = args.replay_stride,
            .replay_mask = args.replay_mask,
            .row_class = to_c(args.row_class),
            .device_logit_scale = args.device_logit_scale,
            .device_scale = args.device_scale,
            .sequence_rows = args.sequence_rows};
  }
};

TEST_F(GpuCApi, EveryArgumentReachesTheKernel) {
  for (const Guard guard : {Guard::Count, Guard::Mask}) {
    RouterSpec spec = spec_with_every_input(guard);
    const Handle router = prepare(spec);
    const Tensors inputs = guarded_inputs(spec, false);
    const DeviceCall call(spec, gpu(), inputs);
    const float scale = 7;
    moegen_route_args args = to_c(args_of<RouteArgs>(spec, call));
    args.scale = &scale;
    ASSERT_EQ(moegen_router_launch(router.get(), &args, stream().handle()), MOEGEN_OK) << moegen_last_error();
    spec.scale = scale;
    EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
  }
}

TEST_F(GpuCApi, EveryFeaturesArgumentsReachTheKernel) {
  for (const Feature &feature : kFeatures) {
    RouterSpec spec = RouterSpec::from_json(feature.spec);
    const Handle router = prepare(spec);
    const float shared_weight = 3;
    spec.shared_weight = shared_weight;
    // A null pointer means 1 for both switches, so only 0 shows that they arrive.
    for (const int position : {0, 1}) {
      Tensors inputs = guarded_inputs(spec, false);
      for (const char *name : {"sample_mode", "record_load"})
        if (inputs.contains(name))
          inputs.at(name).set(0, position);
      const DeviceCall call(spec, gpu(), inputs);
      moegen_route_args args = to_c(args_of<RouteArgs>(spec, call));
      args.shared_weight = &shared_weight;
      ASSERT_EQ(moegen_router_launch(router.get(), &args, stream().handle()), MOEGEN_OK) << moegen_last_error();
      EXPECT_TRUE(routes_right(spec, inputs, call.outputs())) << feature.name << ", switches at " << position;
    }
  }
}

TEST_F(GpuCApi, DistributionsReachTheKernel) {
  const RouterSpec spec = {.experts = 8, .top_k = 1, .select = Select::Sample};
  const Handle router = prepare(spec);
  const DeviceCall call(spec, gpu(), sample_inputs(spec, 100, Sample::Ordinary, 0));
  const auto first_ids = [&](const moegen_distributions *distributions, int layer) {
    moegen_route_args args = to_c(args_of<RouteArgs>(spec, call));
    EXPECT_EQ(moegen_distributions_bind(distributions, layer, &args), MOEGEN_OK) << moegen_last_error();
    EXPECT_EQ(moegen_router_launch(router.get(), &args, stream().handle()), MOEGEN_OK) << moegen_last_error();
    const Tensor ids = call.outputs().at("ids");
    std::string digits;
    for (int row = 0; row < 10; ++row)
      digits += std::to_string(ids.integer(row));
    return digits;
  };
  const DistributionsHandle owned = create_distributions(1);
  moegen_distributions *distributions = owned.get();
  EXPECT_EQ(first_ids(distributions, 0), first_ids(create_distributions(1).get(), 0));
  EXPECT_NE(first_ids(distributions, 0), first_ids(create_distributions(2).get(), 0));

  ASSERT_EQ(moegen_distributions_set(distributions, "balanced"), MOEGEN_OK) << moegen_last_error();
  EXPECT_EQ(first_ids(distributions, 1), "0123456701");
  ASSERT_EQ(moegen_distributions_advance(distributions, stream().handle()), MOEGEN_OK) << moegen_last_error();
  EXPECT_EQ(first_ids(distributions, 1), "1234567012");

  const std::array<double, 8> counts = {0, 0, 0, 0, 0, 9, 0, 0};
  ASSERT_EQ(moegen_distributions_set_layer(distributions, 1, counts.data(), counts.size()), MOEGEN_OK);
  EXPECT_EQ(moegen_distributions_set_layer(distributions, 0, counts.data(), 7), MOEGEN_INVALID_INPUT);
  EXPECT_TRUE(contains(moegen_last_error(), "layer 0"));
  EXPECT_EQ(moegen_distributions_set_layer(distributions, 2, counts.data(), counts.size()), MOEGEN_INVALID_INPUT);
  EXPECT_TRUE(contains(moegen_last_error(), "layer must be from 0 to 1"));
  EXPECT_EQ(moegen_distributions_set(distributions, "zipf:steep"), MOEGEN_INVALID_INPUT);
  EXPECT_EQ(first_ids(distributions, 0), "1234567012");
  EXPECT_EQ(first_ids(distributions, 1), "5555555555");
}

TEST_F(GpuCApi, DistributionsForAnotherNumberOfExpertsAreRefused) {
  const RouterSpec spec = {.experts = 16, .top_k = 1, .select = Select::Sample};
  const DeviceCall call(spec, gpu(), sample_inputs(spec, 1, Sample::Ordinary, 0));
  const DistributionsHandle distributions = create_distributions(1);
  moegen_route_args args = to_c(args_of<RouteArgs>(spec, call));
  ASSERT_EQ(moegen_distributions_bind(distributions.get(), 0, &args), MOEGEN_OK) << moegen_last_error();
  EXPECT_EQ(moegen_router_launch(prepare(spec).get(), &args, stream().handle()), MOEGEN_INVALID_INPUT);
  EXPECT_TRUE(contains(moegen_last_error(), "distribution_size must be 16, not 8"));
}

TEST_F(GpuCApi, FieldsPastAnOlderStructAreNotRead) {
  const RouterSpec spec = RouterSpec::from_model("mixtral");
  const Handle router = prepare(spec);
  const Tensors inputs = sample_inputs(spec, 20, Sample::Ordinary, 0);
  const DeviceCall call(spec, gpu(), inputs);
  const float unread = 7;
  moegen_route_args args = to_c(args_of<RouteArgs>(spec, call));
  args.scale = &unread;
  args.struct_size = offsetof(moegen_route_args, scale);
  ASSERT_EQ(moegen_router_launch(router.get(), &args, stream().handle()), MOEGEN_OK) << moegen_last_error();
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

TEST_F(GpuCApi, BadArgumentsAreRefusedByName) {
  const Handle router = prepare(RouterSpec::from_model("mixtral"));
  const moegen_route_args args = {.struct_size = sizeof(moegen_route_args), .rows = 1};
  EXPECT_EQ(moegen_router_launch(router.get(), &args, stream().handle()), MOEGEN_INVALID_INPUT);
  EXPECT_TRUE(contains(moegen_last_error(), "logits is null"));
  EXPECT_EQ(moegen_router_launch(router.get(), nullptr, stream().handle()), MOEGEN_INVALID_INPUT);
  EXPECT_TRUE(contains(moegen_last_error(), "args is null"));

  std::size_t bytes = 1;
  EXPECT_EQ(moegen_router_workspace_bytes(router.get(), -1, &bytes), MOEGEN_INVALID_INPUT);
  EXPECT_EQ(moegen_router_workspace_bytes(router.get(), 1000, &bytes), MOEGEN_OK);
  EXPECT_EQ(bytes, 0U);
}

} // namespace
} // namespace moegen::test
