#include "Common/LateInputs.h"
#include "Gpu/GpuTest.h"
#include "moegen/c_api.h"

namespace moegen::test {
namespace {

class GpuCApi : public GpuTest {
protected:
  using Handle = std::unique_ptr<moegen_router, decltype(&moegen_router_destroy)>;

  static Handle prepare(const RouterSpec &spec) {
    moegen_spec *c_spec = nullptr;
    moegen_router *router = nullptr;
    EXPECT_EQ(moegen_spec_from_json(spec.to_json().c_str(), &c_spec), MOEGEN_OK) << moegen_last_error();
    EXPECT_EQ(moegen_router_prepare(c_spec, 0, nullptr, &router), MOEGEN_OK) << moegen_last_error();
    moegen_spec_destroy(c_spec);
    return {router, moegen_router_destroy};
  }

  static moegen_route_args to_c(const RouteArgs &args) {
    return {.struct_size = sizeof(moegen_route_args),
            .rows = args.rows,
            .logits = args.logits,
            .weights = args.weights,
            .ids = args.ids,
            .bias = args.bias,
            .bias_vl = args.bias_vl,
            .token_ids = {args.token_ids.data, args.token_ids.element_bytes},
            .image_token_lo = args.image_token_lo,
            .valid_rows = args.valid_rows,
            .is_padding = args.is_padding};
  }
};

TEST_F(GpuCApi, EveryArgumentReachesTheKernel) {
  for (const Guard guard : {Guard::Count, Guard::Mask}) {
    RouterSpec spec = spec_with_every_input(guard);
    const Handle router = prepare(spec);
    const Tensors inputs = guarded_inputs(spec, false);
    const DeviceCall call(spec, gpu(), inputs);
    const float scale = 7;
    moegen_route_args args = to_c(call.args());
    args.scale = &scale;
    ASSERT_EQ(moegen_router_launch(router.get(), &args, stream().handle()), MOEGEN_OK) << moegen_last_error();
    spec.scale = scale;
    EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
  }
}

TEST_F(GpuCApi, FieldsPastAnOlderStructAreNotRead) {
  const RouterSpec spec = RouterSpec::from_model("mixtral");
  const Handle router = prepare(spec);
  const Tensors inputs = sample_inputs(spec, 20, Sample::Ordinary, 0);
  const DeviceCall call(spec, gpu(), inputs);
  const float unread = 7;
  moegen_route_args args = to_c(call.args());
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
