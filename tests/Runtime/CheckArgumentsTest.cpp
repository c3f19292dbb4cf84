#include "Runtime/CheckArguments.h"

#include <cmath>

#include "Common/Assertions.h"
#include "Kinds/Router/Spec.h"
#include "Runtime/Frames.h"
#include "moegen/router.h"

namespace moegen::test {
namespace {

using Values = std::map<std::string_view, ArgumentValue>;

Values checked(const RouterSpec &spec, const RouteArgs &args) {
  const Plan plan = plan_with_no_kernels(spec);
  Frame frame = frame_of(plan, args);
  plan.signature().complete(frame);
  check_arguments(plan.signature(), frame);
  Values values;
  for (const Argument &argument : plan.signature().arguments())
    values[argument.name] = frame[argument.slot];
  return values;
}

// Four rows of eight experts, with every tensor in a place of its own.
class Bind : public testing::Test {
protected:
  Values bind() const { return checked(spec, args); } // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] testing::AssertionResult is_refused(std::string_view part) const {
    return refuses(part, [&] { bind(); });
  }

  const RouterSpec spec = {.experts = 8, .top_k = 2, .bias = Bias::Score, .vl_bias = VlBias::TokenRange, .scale = 2.5};
  std::array<float, 1000> memory = {};
  std::array<std::int64_t, 4> tokens = {};
  RouteArgs args = {.rows = 4,
                    .logits = &memory[100],
                    .weights = &memory[300],
                    .ids = &memory[400],
                    .bias = &memory[500],
                    .bias_vl = &memory[500],
                    .token_ids = tokens.data()};
};

TEST_F(Bind, FillsInTheDefaults) {
  EXPECT_EQ(bind().at("row_stride").integer(), 8);
  EXPECT_EQ(bind().at("scale").as<float>(), 2.5F);
  args.scale = 0;
  EXPECT_EQ(bind().at("scale").as<float>(), 0);
}

TEST_F(Bind, RefusesANullPointerUnlessThereAreNoRows) {
  args.bias_vl = nullptr;
  EXPECT_TRUE(is_refused("bias_vl is null"));
  args = {};
  EXPECT_NO_THROW(bind());
}

TEST_F(Bind, RefusesAMisalignedPointer) {
  args.token_ids.data = reinterpret_cast<const char *>(tokens.data()) + 4;
  EXPECT_TRUE(is_refused("token_ids is not aligned"));
  args.logits = static_cast<const char *>(args.logits) + 2;
  EXPECT_TRUE(is_refused("logits is not aligned"));
}

TEST_F(Bind, RefusesIndicesOfAnotherWidth) {
  for (const std::int64_t width : {0, 2, -4}) {
    args.token_ids.element_bytes = width;
    EXPECT_TRUE(is_refused("token_ids.element_bytes"));
  }
}

TEST_F(Bind, RefusesBadScalars) {
  args.scale = NAN;
  EXPECT_TRUE(is_refused("scale"));
  for (const std::int64_t stride : {std::int64_t{7}, std::int64_t{-8}, INT64_MAX}) {
    args.row_stride = stride;
    EXPECT_TRUE(is_refused("row_stride"));
  }
  for (const std::int64_t rows : {std::int64_t{-1}, kMostRows + 1}) {
    args.rows = rows;
    EXPECT_TRUE(is_refused("rows must"));
  }
}

TEST_F(Bind, RefusesOutputsThatOverlap) {
  args.ids = &memory[307];
  EXPECT_TRUE(is_refused("weights overlaps ids"));
  args.ids = &memory[507];
  EXPECT_TRUE(is_refused("ids overlaps bias"));
}

TEST_F(Bind, AnOutputMayLieBesideOrBetweenRowsButNotOnThem) {
  // The rows are at 100, 116, 132 and 148, and they and the weights take 8 elements each.
  args.row_stride = 16;
  for (int start = 80; start < 170; ++start) {
    args.weights = &memory[start];
    if (start <= 92 || start >= 156 || start % 16 == 12)
      EXPECT_NO_THROW(bind()) << start;
    else
      EXPECT_TRUE(is_refused("weights overlaps logits")) << start;
  }
}

// The same, with every size that is a launch argument.
class BindSizes : public testing::Test {
protected:
  Values bind() const { return checked(spec, args); } // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] testing::AssertionResult is_refused(std::string_view part) const {
    return refuses(part, [&] { bind(); });
  }

  RouterSpec spec = {.experts = 8,
                     .top_k = 2,
                     .select = Select::Table,
                     .shared_experts = 1,
                     .shared_weight = 0.5,
                     .shared_id = 20,
                     .remap = Remap::Replicas,
                     .count_load = true};
  std::array<std::int32_t, 1000> memory = {};
  RouteArgs args = {.rows = 4,
                    .logits = &memory[100],
                    .weights = &memory[200],
                    .ids = &memory[300],
                    .token_ids = &memory[400],
                    .table = &memory[500],
                    .table_rows = 10,
                    .replica_map = &memory[600],
                    .replica_width = 3,
                    .replica_count = &memory[700],
                    .load = &memory[800],
                    .load_size = 12};
};

TEST_F(BindSizes, EachMustBeGiven) {
  for (const auto &[name, size] : {std::pair("table_rows", &args.table_rows),
                                   {"replica_width", &args.replica_width},
                                   {"load_size", &args.load_size}}) {
    const std::int64_t valid = *size;
    for (const std::int64_t invalid : {std::int64_t{0}, std::int64_t{-1}, INT64_MAX}) {
      *size = invalid;
      EXPECT_TRUE(is_refused(std::string(name) + " must be from 1"));
    }
    *size = valid;
  }
}

TEST_F(BindSizes, WithoutARemapLoadHasACounterForEachExpert) {
  spec.remap = Remap::None;
  args.load_size = 0;
  EXPECT_EQ(bind().at("load_size").integer(), 8);
  args.load_size = 7;
  EXPECT_TRUE(is_refused("load_size must be from 8"));
}

TEST_F(BindSizes, TheyDecideWhatOverlaps) {
  const auto expect_first_free_element = [&](int element, std::string_view overlap) {
    args.ids = &memory[element];
    EXPECT_NO_THROW(bind()) << overlap;
    args.ids = &memory[element - 1];
    EXPECT_TRUE(is_refused(overlap));
  };
  expect_first_free_element(212, "weights overlaps ids");
  expect_first_free_element(520, "ids overlaps table");
  expect_first_free_element(624, "ids overlaps replica_map");
  expect_first_free_element(812, "ids overlaps load");
  args.ids = &memory[300];
  args.load = &memory[700];
  EXPECT_TRUE(is_refused("load overlaps replica_count"));
}

TEST_F(BindSizes, TheSharedWeightIsALaunchArgument) {
  EXPECT_EQ(bind().at("shared_weight").as<float>(), 0.5F);
  args.shared_weight = 0;
  EXPECT_EQ(bind().at("shared_weight").as<float>(), 0);
  args.shared_weight = INFINITY;
  EXPECT_TRUE(is_refused("shared_weight must be finite"));
}

} // namespace
} // namespace moegen::test
