// What a launch of a gate, a sort or an activation refuses.
#include <cmath>

#include "Common/Assertions.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Activation/Spec.h"
#include "Kinds/Router/Chain.h"
#include "Runtime/Frames.h"
#include "Runtime/Plan.h"
#include "moegen/moegen.h"

namespace moegen::test {
namespace {

class LaunchRefusals : public testing::Test {
protected:
  // Its kernels only count their launches.
  [[nodiscard]] Plan plan_of(const Spec &spec) {
    return {spec, [this](const Kernel &) { return std::make_shared<Counter>(launches); }, Target(),
            heuristic_schedules(spec)};
  }

  // Far enough apart for any tensor here.
  template <class T = char> [[nodiscard]] T *place(int index) {
    return reinterpret_cast<T *>(&memory_.at(index * kPlaceBytes));
  }

  // Whether `args` are taken as they are, and refused with nothing launched once `change` has been at them.
  template <class Args>
  testing::AssertionResult refused(const Plan &plan, Args args, std::string_view message,
                                   const std::type_identity_t<std::function<void(Args &)>> &change) {
    plan.launch(frame_of(plan, args), nullptr);
    change(args);
    launches = 0;
    const testing::AssertionResult result = refuses(message, [&] { plan.launch(frame_of(plan, args), nullptr); });
    return launches == 0 ? result : testing::AssertionFailure() << "a kernel was launched";
  }

  static constexpr std::size_t kPlaceBytes = 1 << 14;
  int launches = 0;

private:
  class Counter final : public LoadedKernel {
  public:
    explicit Counter(int &count) : count_(count) {}
    void launch(unsigned /*blocks*/, void ** /*parameters*/, void * /*stream*/) const override { ++count_; }

  private:
    int &count_;
  };

  std::vector<char> memory_ = std::vector<char>(10 * kPlaceBytes);
};

TEST_F(LaunchRefusals, OfAGate) {
  const Plan plan = plan_of(GateSpec{.experts = 8, .hidden_size = 16});
  const GateArgs args = {64, place(0), 0, place(1), place(2), place(3), plan.workspace_bytes(64)};
  EXPECT_TRUE(refused(plan, args, "rows must be from 0", [](GateArgs &a) { a.rows = -1; }));
  EXPECT_TRUE(refused(plan, args, "hidden is null", [](GateArgs &a) { a.hidden = nullptr; }));
  EXPECT_TRUE(refused(plan, args, "gate_logits is null", [](GateArgs &a) { a.gate_logits = nullptr; }));
  EXPECT_TRUE(refused(plan, args, "hidden_stride", [](GateArgs &a) { a.hidden_stride = 15; }));
  EXPECT_TRUE(refused(plan, args, "gate_weights is not aligned", [&](GateArgs &a) { a.gate_weights = place(1) + 1; }));
  EXPECT_TRUE(refused(plan, args, "workspace must hold", [](GateArgs &a) { --a.workspace_bytes; }));
  EXPECT_TRUE(refused(plan, args, "workspace must hold", [](GateArgs &a) { a.workspace = nullptr; }));
  EXPECT_TRUE(refused(plan, args, "workspace is not aligned", [&](GateArgs &a) { a.workspace = place(3) + 4; }));
  EXPECT_TRUE(refused(plan, args, "workspace overlaps hidden", [&](GateArgs &a) { a.workspace = place(0); }));
}

TEST_F(LaunchRefusals, OfASort) {
  const Plan plan = plan_of(SortSpec{.experts = 8, .top_k = 2, .sort_map = SortMap::Drop});
  const SortArgs args = {.rows = 10,
                         .ids = place(0),
                         .expert_map = place<std::int64_t>(1),
                         .workspace = place(2),
                         .workspace_bytes = kPlaceBytes,
                         .sort = {4, 44, place<std::int32_t>(3), place<std::int32_t>(4), place<std::int32_t>(5)}};
  EXPECT_TRUE(refused(plan, args, "rows must be from 0 to 536870912", [](SortArgs &a) { a.rows = (1 << 29) + 1; }));
  EXPECT_TRUE(refused(plan, args, "block_size must be from 1", [](SortArgs &a) { a.sort.block_size = 0; }));
  EXPECT_TRUE(refused(plan, args, "sorted_length must be from 44", [](SortArgs &a) { --a.sort.sorted_length; }));
  EXPECT_TRUE(refused(plan, args, "expert_map is null", [](SortArgs &a) { a.expert_map = {}; }));
  EXPECT_TRUE(refused(plan, args, "expert_ids is null", [](SortArgs &a) { a.sort.expert_ids = nullptr; }));
  EXPECT_TRUE(refused(plan, args, "sorted_ids overlaps expert_ids",
                      [](SortArgs &a) { a.sort.expert_ids = a.sort.sorted_ids + 43; }));
  EXPECT_TRUE(refused(plan, args, "sorted_ids overlaps ids", [](SortArgs &a) { a.ids = a.sort.sorted_ids; }));
}

TEST_F(LaunchRefusals, OfARaggedSortWithNoRows) {
  const Plan plan = plan_of(SortSpec{.experts = 8, .top_k = 2, .sort = Sort::Ragged});
  const SortArgs args = {.sort = {.counts = place<std::int32_t>(0),
                                  .offsets = place<std::int32_t>(1),
                                  .routed_rows = place<std::int32_t>(2)}};
  EXPECT_TRUE(refused(plan, args, "offsets is null", [](SortArgs &a) { a.sort.offsets = nullptr; }));
}

TEST_F(LaunchRefusals, OfAnActivation) {
  const Plan plan = plan_of(ActivationSpec{.formula = Formula::ClampedSilu, .width = 8, .dtype = DType::F32});
  // The output is the last columns of the input's own matrix, and `up_cap` is not this formula's.
  const ActivationArgs args = {.rows = 5,
                               .input = place(0),
                               .input_stride = 24,
                               .output = place<float>(0) + 16,
                               .output_stride = 24,
                               .up_cap = NAN};
  EXPECT_TRUE(
      refused(plan, args, "output overlaps input", [&](ActivationArgs &a) { a.output = place<float>(0) + 15; }));
  EXPECT_TRUE(
      refused(plan, args, "output overlaps input", [&](ActivationArgs &a) { a.output = place<float>(0) + 17; }));
  EXPECT_TRUE(refused(plan, args, "input_stride", [](ActivationArgs &a) { a.input_stride = 15; }));
  EXPECT_TRUE(refused(plan, args, "output_stride", [](ActivationArgs &a) { a.output_stride = -24; }));
  EXPECT_TRUE(refused(plan, args, "limit must be above 0", [](ActivationArgs &a) { a.limit = 0; }));
  EXPECT_TRUE(refused(plan, args, "beta must be finite", [](ActivationArgs &a) { a.beta = INFINITY; }));
}

TEST_F(LaunchRefusals, OfARouterWithAGate) {
  const Plan plan = plan_of(RouterSpec{.experts = 8, .top_k = 2, .hidden_size = 16});
  for (const int rows : {64, 65}) {
    const RouteArgs args = {.rows = rows,
                            .weights = place(0),
                            .ids = place(1),
                            .workspace = place(2),
                            .workspace_bytes = kPlaceBytes,
                            .hidden = place(3),
                            .gate_weights = place(4)};
    EXPECT_TRUE(refused(plan, args, "hidden is null", [](RouteArgs &a) { a.hidden = nullptr; }));
    EXPECT_TRUE(refused(plan, args, "gate_weights is null", [](RouteArgs &a) { a.gate_weights = nullptr; }));
  }
}

} // namespace
} // namespace moegen::test
