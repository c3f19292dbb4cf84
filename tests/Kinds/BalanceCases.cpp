// The sums of a router's losses, and their backward pass, which has the same fields.
#include "Common/KindCases.h"
#include "Kinds/BalanceBackward/Spec.h"
#include "Kinds/Router/Spec.h"
#include "Kinds/RouterDrafts.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

constexpr const char *kSoftmaxFields = R"("experts": 128, "top_k": 8, "logits_dtype": "bf16", "guard": "count")";
constexpr const char *kInterleaved =
    R"("experts": 70, "top_k": 33, "score": "sigmoid", "sequences": 3, "interleaved": true, "z_loss": true, "guard": "mask")";
constexpr const char *kRagged = R"("experts": 5, "top_k": 3, "score": "x * x + 1", "sequences": 4, "pdl": false)";
constexpr const char *kLargest = R"("experts": 4096, "top_k": 64, "z_loss": true)";
constexpr const char *kTiny = R"("experts": 8, "top_k": 2, "sequences": 2, "z_loss": true)";

std::string of_kind(const char *kind, const char *fields) {
  return cat(R"({"kernel": ")", kind, R"(", )", fields, '}');
}

BalanceSpec draft(Dice &dice, const Sizes &most) {
  const RouterSpec router = *router_drafts().front().make(dice, most).as<RouterSpec>();
  return {.experts = router.experts,
          .top_k = router.top_k,
          .score = router.score,
          .sequences = random_size(dice, 9),
          .interleaved = dice.chance(0.5),
          .z_loss = dice.chance(0.5),
          .guard = router.guard,
          .logits_dtype = router.logits_dtype,
          .pdl = router.pdl};
}

KindCases forward_cases() {
  const char *kind = "balance";
  const char *usual = "balance-columns8";
  return {
      .kind = kind,
      .args = args_struct<BalanceArgs>(),
      .small = {{"BalanceOfSoftmax", of_kind(kind, kSoftmaxFields), {usual, "balance-columns16"}, {21}},
                {"BalanceOfInterleavedSequences", of_kind(kind, kInterleaved), {usual}, {39}},
                {"BalanceOfAShortLastSequence", of_kind(kind, kRagged), {usual}, {39, 2}, 0}},
      .large =
          {// Each warp takes several rows.
           {"BalanceOfManySequences", of_kind(kind, R"("experts": 2, "top_k": 1, "sequences": 256)"), {usual}, {9001}},
           {"BalanceOfTheLargestRouter", of_kind(kind, kLargest), {usual}, {39}},
           {"BalanceByBuckets", of_kind(kind, kTiny), {}, edge_rows()}},
      .promises = {},
      .drafts = {{kind, draft}}};
}

KindCases backward_cases() {
  const char *kind = "balance_backward";
  const char *usual = "backward-rows4";
  return {.kind = kind,
          .args = args_struct<BalanceBackwardArgs>(),
          .small = {{"BackwardOfSoftmaxBalance", of_kind(kind, kSoftmaxFields), {usual, "backward-rows1"}, {39}},
                    {"BackwardOfInterleavedBalance", of_kind(kind, kInterleaved), {usual}, {39}},
                    {"BackwardOfRaggedBalance", of_kind(kind, kRagged), {usual}, {39, 2}, 0}},
          .large = {{"BackwardOfTheLargestBalance", of_kind(kind, kLargest), {usual}, {39}},
                    {"BackwardOfBalanceByBuckets", of_kind(kind, kTiny), {}, edge_rows()}},
          .promises = {},
          .drafts = {{kind, [](Dice &dice, const Sizes &most) { return BalanceBackwardSpec{draft(dice, most)}; }}}};
}

const Registration forward(forward_cases);
const Registration backward(backward_cases);

} // namespace
} // namespace moegen::test
