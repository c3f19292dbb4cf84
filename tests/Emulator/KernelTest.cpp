// The generated kernels against the reference, with equal bits in every family of schedules.
#include <gtest/gtest.h>

#include "Common/Routers.h"
#include "Emulator/Sanitized.h"
#include "Tuning/Verify.h"

namespace moegen::test {
namespace {

// Enough for each kind of hard row, and odd, so that the last block is never full.
constexpr std::int64_t kRows = 45;

struct Case {
  const char *name;
  const char *spec;
};

constexpr auto kCases = std::to_array<Case>({
    {"OneExpert", R"({"experts": 1, "top_k": 1, "score": "sigmoid", "pdl": false})"},
    {"EveryExpertChosen", R"({"experts": 7, "top_k": 7, "logits_dtype": "f16", "weights_dtype": "f16", "scale": 1e5,
                              "guard": "mask", "ids_dtype": "u32"})"},
    {"SoftmaxOfWinners", R"({"experts": 128, "top_k": 8, "logits_dtype": "bf16", "weights_dtype": "bf16"})"},
    {"SoftmaxOfTheRow", R"({"experts": 60, "top_k": 4, "renormalize": false, "guard": "count", "padding_id": 0})"},
    {"BiasedSoftmax", R"({"experts": 64, "top_k": 6, "bias": "score", "epsilon": 0.01, "ids_dtype": "i64",
                          "guard": "mask", "constant_tables": true})"},
    {"UnbiasedSqrtSoftplus", R"({"experts": 33, "top_k": 2, "score": "sqrtsoftplus", "renormalize": false})"},
    {"DeepSeekV3", R"({"experts": 256, "top_k": 8, "score": "sigmoid", "bias": "score", "groups": 8, "groups_kept": 4,
                       "epsilon": 1e-20, "scale": 2.5})"},
    {"DeepSeekV4WithImages", R"({"experts": 384, "top_k": 6, "score": "sqrtsoftplus", "bias": "score",
                                 "vl_bias": "token_range", "guard": "count", "logits_dtype": "bf16"})"},
    {"OddGroupsByTheirBest", R"({"experts": 63, "top_k": 3, "groups": 9, "groups_kept": 2, "group_top": 1})"},
    {"OddGroupsByThreeKeys", R"({"experts": 60, "top_k": 5, "score": "sigmoid", "bias": "score", "groups": 4,
                                 "groups_kept": 3, "group_top": 3, "logits_dtype": "f16"})"},
    {"GroupsBySumsOfScores", R"({"experts": 48, "top_k": 4, "groups": 6, "groups_kept": 2, "group_top": 2})"},
    {"MoreGroupsThanLanes", R"({"experts": 160, "top_k": 6, "score": "sigmoid", "bias": "score", "groups": 80,
                                "groups_kept": 3, "group_top": 3})"},
    {"ManyExperts", R"({"experts": 896, "top_k": 16, "score": "sigmoid", "bias": "score"})"},
    {"MoreWinnersThanLanes", R"({"experts": 200, "top_k": 33, "score": "sigmoid"})"},
    {"Largest", R"({"experts": 4096, "top_k": 64})"},
});

class EmulatedKernels : public testing::TestWithParam<std::size_t> {};

TEST_P(EmulatedKernels, MatchTheReferenceAndEachOther) {
  const RouterSpec spec = RouterSpec::from_json(kCases[GetParam()].spec);
  const std::uint64_t seed = GetParam();
  const std::vector<Schedule> schedules = one_of_each_family(spec, seed);
  const std::vector<Verdict> verdicts = verify_schedules(spec, sanitized_emulator(), schedules, kRows, seed);
  for (std::size_t i = 0; i < schedules.size(); ++i) {
    EXPECT_EQ(verdicts[i].fault.value_or(""), "") << schedules[i].name();
    EXPECT_EQ(verdicts[i].rows, 2 * kRows) << schedules[i].name();
  }
}

INSTANTIATE_TEST_SUITE_P(Specs, EmulatedKernels, testing::Range(std::size_t{0}, kCases.size()),
                         [](const auto &info) { return kCases[info.param].name; });

} // namespace
} // namespace moegen::test
