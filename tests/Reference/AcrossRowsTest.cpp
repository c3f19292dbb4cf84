// The reference of a candidate mask and of a capacity, on cases that were worked out by hand, and their checks.
#include <cmath>

#include "Check/ArgumentTensors.h"
#include "Common/Assertions.h"
#include "Kinds/Router/Spec.h"
#include "Support/Json.h"

namespace moegen::test {
namespace {

using Numbers = std::vector<double>;

// The score is the logit, so that the weights can be read off.
Spec router(const char *fields) {
  const Spec spec =
      Spec(RouterSpec{.experts = 3, .top_k = 2, .score = "x", .renormalize = false})->with(parse_json(fields));
  spec->validate();
  return spec;
}

Numbers numbers_in(const Tensor &tensor) {
  Numbers numbers;
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    numbers.push_back(tensor.number(i));
  return numbers;
}

class AcrossRows : public testing::Test {
protected:
  [[nodiscard]] Numbers routed(const char *fields, const char *output = "ids") const {
    return numbers_in(router(fields)->reference(inputs).at(output));
  }
  // Of the outputs that `other` gives.
  [[nodiscard]] std::string fault(const char *fields, const char *other) const {
    return check_outputs(router(fields), inputs, router(other)->reference(inputs)).fault.value_or("");
  }

  // The winners are [0, 1], [1, 0], [0, 2] and [2, 1].
  Tensors inputs = {{"logits", Tensor::of(DType::F32, {4, 3}, {3, 1, 0, 2, 6, 0, 7, 0, 1, 0, 4, 12})},
                    {"is_padding", Tensor::of(DType::Bool, {4}, {1, 0, 0, 0})},
                    {"sequence_rows", Tensor::of(DType::I64, {1}, {3})}};
};

TEST_F(AcrossRows, EachOrderKeepsItsOwnSlots) {
  EXPECT_EQ(routed(R"({"drop": "position", "expert_capacity": 1})"), (Numbers{0, 1, -1, -1, -1, 2, -1, -1}));
  EXPECT_EQ(routed(R"({"drop": "position", "expert_capacity": 1, "drop_by_column": true})"),
            (Numbers{0, -1, 1, -1, -1, -1, 2, -1}));
  EXPECT_EQ(routed(R"({"drop": "weight", "expert_capacity": 2})"), (Numbers{0, -1, 1, -1, 0, 2, 2, 1}));
  EXPECT_EQ(routed(R"({"drop": "top_score", "expert_capacity": 2})"), (Numbers{-1, -1, 1, 0, 0, 2, 2, 1}));
}

TEST_F(AcrossRows, PaddingTakesNoPlaceAndEachSequenceHasItsOwnRoom) {
  EXPECT_EQ(routed(R"({"drop": "position", "expert_capacity": 1, "guard": "mask"})"),
            (Numbers{-1, -1, 1, 0, -1, 2, -1, -1}));
  EXPECT_EQ(routed(R"({"drop": "position", "capacity_factor": 0.5, "drop_per_sequence": true})"),
            (Numbers{0, 1, -1, -1, -1, 2, 2, 1}));
}

TEST_F(AcrossRows, AShortSequenceHasTheRoomOfAWholeOneEvenWhenItIsAlone) {
  inputs.at("sequence_rows").set(0, 8);
  for (const char *fields : {R"({"drop": "position", "capacity_fraction": 0.25, "drop_per_sequence": true})",
                             R"({"drop": "position", "capacity_factor": 0.3, "drop_per_sequence": true})"})
    EXPECT_EQ(routed(fields), (Numbers{0, 1, 1, 0, -1, 2, 2, -1})) << fields;
}

TEST_F(AcrossRows, WeightsAreDividedBeforeTheDropOrAfterIt) {
  EXPECT_EQ(routed(R"({"drop": "position", "capacity_fraction": 0.25, "renormalize": true})", "weights"),
            (Numbers{0.75, 0.25, 0, 0, 0, 0.125, 0, 0}));
  EXPECT_EQ(routed(R"({"drop": "position", "capacity_fraction": 0.25, "renormalize": true, "renormalize_kept": true})",
                   "weights"),
            (Numbers{0.75, 0.25, 0, 0, 0, 1, 0, 0}));
}

TEST_F(AcrossRows, TheCheckFindsAWrongDrop) {
  const char *two = R"({"drop": "weight", "expert_capacity": 2})";
  EXPECT_EQ(fault(two, two), "");
  EXPECT_EQ(fault(two, "{}"), "expert 0 keeps 3 slots, and has room for 2");
  EXPECT_EQ(fault(two, R"({"drop": "weight", "expert_capacity": 1})"),
            "expert 0 drops row 0, though it keeps only 1 slot of 2");
  EXPECT_EQ(fault(two, R"({"drop": "position", "expert_capacity": 2})"),
            "expert 0 drops row 2, and keeps a slot that queues behind it");
}

TEST_F(AcrossRows, ARunChoosesAmongItsBestExperts) {
  EXPECT_EQ(routed(R"({"candidates": 2, "candidate_rows": 2})"), (Numbers{0, 1, 1, 0, 0, 2, 2, 0}));
  EXPECT_EQ(routed(R"({"candidates": 2, "candidate_rows": 4})"), (Numbers{0, 2, 0, 2, 0, 2, 2, 0}));
  EXPECT_TRUE(contains(fault(R"({"candidates": 2, "candidate_rows": 2})", "{}"), "row 3: ids are [2, 1]"));
}

TEST_F(AcrossRows, PaddingAndNanOfferNoCandidate) {
  inputs.at("logits").set(1, 99);
  inputs.at("logits").set(4, NAN);
  EXPECT_EQ(routed(R"({"candidates": 2, "candidate_rows": 4, "guard": "mask"})"), (Numbers{-1, -1, 0, 2, 0, 2, 2, 0}));
}

TEST_F(AcrossRows, WhatCannotBeCombinedIsRefusedByName) {
  const auto refused = [](const Spec &spec, const char *fields, const char *part) {
    EXPECT_TRUE(refuses(part, [&] { spec->with(parse_json(fields))->validate(); })) << fields;
  };
  const Spec plain = router("{}");
  refused(plain, R"({"candidate_rows": 2})", "candidate_rows needs candidates");
  refused(plain, R"({"capacity_factor": 1})", "need a drop");
  refused(plain, R"({"drop_by_column": true})", "need a drop");
  refused(plain, R"({"drop": "weight"})", "exactly one of");
  const Spec masked = router(R"({"candidates": 2, "candidate_rows": 2})");
  refused(masked, R"({"candidates": 1})", "candidates must be from 2 to 3");
  refused(masked, R"({"candidate_rows": 3})", "a power of two");
  refused(masked, R"({"candidate_rows": 64, "experts": 257})", "candidate_rows * experts");
  refused(masked, R"({"groups": 3})", "groups");
  refused(masked, R"({"select": "given"})", "select: top_k");
  refused(masked, R"({"hidden_size": 8})", "hidden_size");
  const Spec limited = router(R"({"drop": "weight", "expert_capacity": 2})");
  refused(limited, R"({"capacity_fraction": 0.5})", "exactly one of");
  refused(limited, R"({"expert_capacity": 0, "capacity_factor": -1})", "capacity_factor must be");
  refused(limited, R"({"renormalize_kept": true})", "needs renormalize");
  refused(limited, R"({"padding_id": 0})", "padding_id");
  refused(limited, R"({"hidden_size": 8})", "hidden_size");
  refused(limited, R"({"remap": "static"})", "remap");
  refused(limited, R"({"packed": true})", "packed");
  refused(limited, R"({"deck": true})", "deck");
  refused(limited, R"({"top_p": 0.5})", "top_p");
  refused(limited, R"({"shared_experts": 1, "shared_relative": true})", "shared_relative");
}

} // namespace
} // namespace moegen::test
