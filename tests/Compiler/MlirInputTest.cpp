// Routers that are read back from the dialect.
#include <random>

#include "Common/Assertions.h"
#include "Common/Features.h"
#include "Common/Routers.h"
#include "Compiler/Compiler.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Spec.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

std::string printed(const RouterSpec &spec) {
  return program_mlir(spec, launches_of(spec, heuristic_schedules(spec).front(), 1), "route");
}
RouterSpec lifted(const std::string &text) { return spec_of_mlir(text, "edited.mlir"); }

// The ops show how many keys make a group's value, and not whether that was chosen or left to its default.
std::string in_full(RouterSpec spec) {
  spec.group_top = group_top(spec);
  return spec.to_json();
}

TEST(MlirInput, GivesTheSpecThatWasPrinted) {
  for (const char *model : {"mixtral", "qwen3-moe", "deepseek-v3", "deepseek-v4-flash", "gpt-oss"}) {
    const RouterSpec spec = RouterSpec::from_model(model);
    EXPECT_EQ(in_full(lifted(printed(spec))), in_full(spec));
  }
  for (const Feature &feature : kFeatures) {
    RouterSpec spec = RouterSpec::from_json(feature.spec);
    spec.score = replace_all(spec.score, "relu(x)", "max(x, 0)");
    EXPECT_EQ(in_full(lifted(printed(spec))), in_full(spec));
  }
}

// A field that has no effect leaves no trace to read, so here it is the routers that must be equal.
TEST(MlirInput, RefusesADeckWhoseWeightsHaveAnotherScore) {
  const std::string text = printed({.experts = 8, .top_k = 2, .score = "exp(x)", .deck = true});
  EXPECT_EQ(lifted(replace_all(text, "math.exp", "math.tanh")).score, "tanh(x)");
  std::string half_edited = text;
  half_edited.replace(text.rfind("math.exp"), std::string_view("math.exp").size(), "math.tanh");
  EXPECT_TRUE(refuses("no spec describes this router", [&] { lifted(half_edited); }));
}

TEST(MlirInput, GivesTheSameRouterForAnyMixOfFields) {
  const Json choices = parse_json(R"json({
      "score": ["softmax", "sigmoid", "sqrtsoftplus", "sigmoid(x)", "x", "1", "-2 * x"], "logit_bias": [false, true],
      "logit_scale": [1, 0.3], "softcap": [0, 30], "bias": ["none", "score", "logit"],
      "vl_bias": ["none", "token_range", "mask"], "groups": [1, 4], "groups_kept": [1, 2, 4], "group_top": [1, 2],
      "select": ["top_k", "table", "given", "sample", "replay"],
      "renormalize": [true, false], "epsilon": [0, 1e-20],
      "scale": [1, 2.826], "expert_scale": [false, true], "shared_experts": [0, 2], "shared_id": [40],
      "shared_weight": [1, 0.4], "shared_relative": [false, true], "remap": ["none", "static", "replicas"],
      "count_load": [false, true], "guard": ["none", "count", "mask"], "padding_id": [-1, 0],
      "logits_dtype": ["f32", "bf16", "f16"], "weights_dtype": ["f32", "bf16", "f16"],
      "ids_dtype": ["i32", "u32", "i64"], "packed": [false, true], "pdl": [true, false],
      "constant_tables": [false, true], "logical_ids": [false, true], "dense_weights": [false, true],
      "dense_logits": [false, true], "deck": [false, true], "advance_next": [false, true],
      "count_logical": [false, true]})json");
  std::mt19937 random(choices.size());
  for (int tried = 0; tried < 300;) {
    Json fields = {{"experts", 32}, {"top_k", 3}};
    for (const auto &[name, values] : choices.items())
      fields[name] = values[random() % values.size()];
    RouterSpec spec;
    if (refuses("", [&] { spec = RouterSpec::from_json(fields.dump()); }))
      continue;
    const std::string text = printed(spec);
    ASSERT_NO_THROW(ASSERT_EQ(printed(lifted(text)), text)) << fields.dump();
    ++tried;
  }
}

class EditedMlir : public testing::Test {
protected:
  void edit(std::string_view from, std::string_view to) {
    ASSERT_TRUE(contains(text, from));
    text = replace_all(text, from, to);
  }

  // Whether the refusal starts with the place of the first `op`.
  [[nodiscard]] testing::AssertionResult is_refused_at(std::string_view op, std::string_view why) const {
    const std::string before = text.substr(0, text.find(op));
    const std::string place =
        cat("edited.mlir:", std::ranges::count(before, '\n') + 1, ':', before.size() - before.rfind('\n'), ": ");
    return refuses(cat(place, why), [&] { lifted(text); });
  }

  std::string text = printed(RouterSpec::from_model("deepseek-v3"));
};

TEST_F(EditedMlir, AttributesBecomeFields) {
  edit("keep 4 of 8 by top 2", "keep 3 of 16 by top 1");
  edit("scale 1.000000e+00 cap 0.000000e+00", "scale 0.1 cap 20.0");
  edit("default 2.500000e+00", "default 1.5");
  edit("columns<8,", "columns<6,");
  const RouterSpec expected = model_with("deepseek-v3", R"({"groups": 16, "groups_kept": 3, "group_top": 1, "top_k": 6,
                                                            "logit_scale": 0.1, "softcap": 20, "scale": 1.5})");
  EXPECT_EQ(lifted(text).to_json(), expected.to_json());
}

TEST_F(EditedMlir, TheScoresRegionBecomesAnExpression) {
  edit("%0 = moe.sigmoid %arg0", R"(%half = arith.constant -0.5 : f32
                                    %t = math.tanh %arg0 : f32
                                    %shifted = arith.subf %t, %half : f32
                                    %0 = arith.mulf %shifted, %t : f32)");
  EXPECT_EQ(lifted(text).score, "(tanh(x) - -0.5) * tanh(x)");
}

TEST_F(EditedMlir, AScoreThatDoublesInLengthWithEachOpIsRefused) {
  std::string ops = "%v0 = math.exp %arg0 : f32\n";
  for (int i = 1; i <= 100; ++i)
    ops += cat("%v", i, " = arith.addf %v", i - 1, ", %v", i - 1, " : f32\n");
  edit("%0 = moe.sigmoid %arg0", ops + "%0 = moe.sigmoid %v100");
  EXPECT_TRUE(is_refused_at("moe.router", "score is longer than the limit"));
}

TEST_F(EditedMlir, AnUnknownFunctionIsRefusedAtItsPlace) {
  edit("moe.sigmoid %arg0", "math.sin %arg0 : f32");
  EXPECT_TRUE(is_refused_at("math.sin", "'math.sin' op cannot be part of a score"));
}

TEST_F(EditedMlir, RewiredStagesAreRefusedAtTheirPlace) {
  edit("moe.gather %scores", "moe.gather %biased");
  EXPECT_TRUE(is_refused_at("moe.gather", "no spec describes this router; expected `%gathered = moe.gather %scores"));
}

TEST_F(EditedMlir, AnAttributeThatWouldBeIgnoredIsRefused) {
  edit("moe.make_finite %gathered", "moe.make_finite %gathered {limit = 3}");
  EXPECT_TRUE(is_refused_at("moe.make_finite", "no spec describes this router"));
}

TEST_F(EditedMlir, AMissingStageIsRefused) {
  edit("moe.store %best", "// moe.store %best");
  EXPECT_TRUE(is_refused_at("moe.router", "no spec describes this router; expected `moe.store %best"));
}

TEST_F(EditedMlir, ValuesThatNoSpecAllowsAreRefused) {
  edit("cap 0.000000e+00", "cap -1.0");
  EXPECT_TRUE(is_refused_at("moe.router", "softcap must be"));
}

TEST_F(EditedMlir, ASchedulesNameIsRefused) {
  edit("experts 256", "experts 256 schedule \"warp-rows4-vec4\"");
  EXPECT_TRUE(is_refused_at("moe.router", "a router here takes no schedule"));
}

TEST_F(EditedMlir, AScheduleIsRefused) {
  edit("experts 256", "experts 256 schedule <method = warp, lanes = 32, rows_per_block = 4, vector = 4, buckets = 0, "
                      "late_trigger = false>");
  EXPECT_TRUE(is_refused_at("moe.router", "a router here takes no schedule"));
}

} // namespace
} // namespace moegen::test
