// Routers that deal from the decks of a DeckState, and count what they route.
#include "Check/ArgumentTensors.h"
#include "Common/Args.h"
#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Distributions/DeckState.h"
#include "Emulator/Sanitized.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

class EmulatedDeck : public testing::Test {
protected:
  [[nodiscard]] Tensors route(int layer, int rows) const {
    Tensors inputs = sample_inputs(spec, rows, Sample::Ordinary, 0);
    inputs["logical_load"] = Tensor::zeros(DType::I64, {spec.experts});
    const DeviceCall call(spec, *emulator, inputs);
    auto args = args_of<RouteArgs>(spec, call);
    state.bind(layer, args);
    launch_with(plan, args);
    return call.outputs();
  }

  const RouterSpec spec = {.experts = 4, .top_k = 2, .deck = true, .count_logical = true};
  const std::shared_ptr<const Emulator> emulator = std::make_shared<Emulator>(sanitized_emulator());
  // A lane for each row is by far the quickest to emulate.
  const Plan plan = {spec, *emulator, std::ranges::min(legal_schedules(spec), {}, [](const Schedule &schedule) {
                       return route_of(schedule).lanes;
                     })};
  const DeckState state = {spec, 2, {}, 2024, emulator};
};

TEST_F(EmulatedDeck, AWholeDeckGivesTheSharesAndARefusalChangesNothing) {
  state.set(1, std::array{4.0, 2.0, 1.0, 1.0});
  EXPECT_TRUE(refuses("zipf", [&] { state.set("zipf:-1"); }));
  EXPECT_TRUE(route(1, 4096).at("logical_load") == Tensor::of(DType::I64, {4}, {4096, 2048, 1024, 1024}));
  EXPECT_TRUE(route(0, 4096).at("logical_load") == Tensor::of(DType::I64, {4}, {2048, 2048, 2048, 2048}));
}

TEST_F(EmulatedDeck, StepsAndLayersDifferAndStepsCountWhileItIsReal) {
  const Tensor first = route(0, 50).at("ids");
  EXPECT_TRUE(route(0, 50).at("ids") == first);
  EXPECT_FALSE(route(1, 50).at("ids") == first);
  state.set("real");
  state.advance(nullptr);
  state.set("uniform");
  EXPECT_FALSE(route(0, 50).at("ids") == first);
}

TEST(EmulatedRealMode, GivesThePlainRoutersBits) {
  const Emulator emulator = sanitized_emulator();
  for (const RouterSpec &plain :
       {RouterSpec{.experts = 64, .top_k = 8, .logits_dtype = DType::BF16},
        RouterSpec{
            .experts = 64, .top_k = 8, .score = "sigmoid", .bias = Bias::Score, .groups = 8, .groups_kept = 4}}) {
    RouterSpec forced = plain;
    forced.deck = true;
    Tensors inputs = sample_inputs(forced, 41, Sample::Hard, 0);
    inputs.at("deck_turn").set(0, -1);
    const Schedule schedule = one_of_each_family(forced).front();
    EXPECT_TRUE(run_plan(Plan(forced, emulator, schedule), emulator, inputs) ==
                run_plan(Plan(plain, emulator, schedule), emulator, inputs));
  }
}

TEST(LogicalLoad, AWrongCountIsFound) {
  for (const Remap remap : {Remap::None, Remap::Static}) {
    const Spec spec = RouterSpec{.experts = 8, .top_k = 2, .remap = remap, .advance_next = true, .count_logical = true};
    const Tensors inputs = sample_inputs(spec, 9, Sample::Ordinary, 0);
    const Tensors right = spec->reference(inputs);
    EXPECT_EQ(spec->check(inputs, right, 9).fault, std::nullopt);
    Tensors wrong = right;
    wrong.at("logical_load").set(0, right.at("logical_load").number(0) + 1);
    wrong.at("logical_load").set(1, right.at("logical_load").number(1) - 1);
    EXPECT_EQ(spec->check(inputs, wrong, 9).fault, "logical_load does not match the rows that were routed");
    wrong = right;
    wrong.at("next_turn") = inputs.at("next_turn");
    EXPECT_EQ(spec->check(inputs, wrong, 9).fault, "next_turn does not match the rows that were routed");
  }
}

} // namespace
} // namespace moegen::test
