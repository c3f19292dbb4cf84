#include "Distributions/Deck.h"

#include <map>
#include <set>

#include "Common/Assertions.h"
#include "Distributions/Shuffler.h"
#include "Distributions/Source.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

DeckShape shape_of(int experts, int top_k, int groups = 1, int groups_kept = 1) {
  return DeckShape({.experts = experts, .top_k = top_k, .groups = groups, .groups_kept = groups_kept});
}

Deck deck_of(const DeckShape &shape, std::string_view source, std::uint64_t seed = 1) {
  return make_deck(shape, Source::read(source, shape.experts).entry(0), seed);
}

std::span<const std::int32_t> row_of(const DeckShape &shape, const Deck &deck, int row) {
  return std::span(deck.ids).subspan(std::size_t{1} * (row % shape.rows) * shape.top_k, shape.top_k);
}

// Of `parts` equal runs of experts.
std::vector<int> loads(const DeckShape &shape, const Deck &deck, int parts, int first_row, int rows) {
  std::vector<int> counts(parts);
  for (int row = first_row; row < first_row + rows; ++row)
    for (const int id : row_of(shape, deck, row))
      ++counts.at(id / (shape.experts / parts));
  return counts;
}

std::vector<int> loads(const DeckShape &shape, const Deck &deck) {
  return loads(shape, deck, shape.experts, 0, shape.rows);
}

int spread(const std::vector<int> &counts) { return std::ranges::max(counts) - std::ranges::min(counts); }

testing::AssertionResult has_legal_rows(const DeckShape &shape, const Deck &deck) {
  if (std::ssize(deck.ids) != shape.slots())
    return testing::AssertionFailure() << deck.ids.size() << " ids";
  for (int row = 0; row < shape.rows; ++row) {
    const auto ids = row_of(shape, deck, row);
    std::set<int> groups;
    for (const int id : ids)
      groups.insert(id < 0 ? -1 : id / shape.group_size());
    if (std::set(ids.begin(), ids.end()).size() != ids.size() || std::ssize(groups) > shape.groups_kept ||
        *groups.begin() < 0 || *groups.rbegin() >= shape.groups)
      return testing::AssertionFailure() << "row " << row << " is " << join(ids, " ");
  }
  return testing::AssertionSuccess();
}

TEST(Deck, GivesEachExpertItsShareToASlot) {
  for (const auto &[shape, source] : std::initializer_list<std::pair<DeckShape, const char *>>{
           {shape_of(256, 8, 8, 4), "uniform"},
           {shape_of(256, 8, 8, 4), "zipf:0.89"},
           {shape_of(256, 8, 8, 4), "rank:8:100%"},
           {shape_of(256, 8, 8, 4), "spread:8:45%"},
           {shape_of(256, 8, 8, 4), "lognormal:0.9"},
           {shape_of(160, 6, 8, 3), "rank:4:60%:3"},
           {shape_of(128, 8), "hot:10:100%"},
           {shape_of(128, 8), "hot:8:99.9%"},
           {shape_of(8, 2), "hot:1:50%"},
           {shape_of(5, 1), "zipf:3"},
           {shape_of(3, 3), "uniform"},
       }) {
    SCOPED_TRACE(cat(source, " of ", shape.experts));
    const Deck deck = deck_of(shape, source);
    ASSERT_TRUE(has_legal_rows(shape, deck));
    EXPECT_EQ(deck.shortfall, std::nullopt);
    const std::vector<float> shares = Source::read(source, shape.experts).entry(0).probabilities;
    const std::vector<int> got = loads(shape, deck);
    for (int expert = 0; expert < shape.experts; ++expert)
      ASSERT_NEAR(got[expert], double{shares[expert]} * shape.slots(), shares[expert] == 0 ? 0 : 1.01) << expert;
  }
}

TEST(Deck, GivesTheNearestLoadAndSaysSo) {
  const DeckShape plain = shape_of(4, 2);
  const Deck capped = make_deck(plain, {SampleMode::Draw, {0.8F, 0.1F, 0.05F, 0.05F}}, 1);
  EXPECT_EQ(loads(plain, capped), (std::vector{4096, 2048, 1024, 1024}));
  EXPECT_EQ(capped.shortfall, "with 2 different experts a row, the nearest load that was found moves 30% to other "
                              "experts; expert 0 gets 50% and not 80%");
  const std::vector<int> filled = loads(plain, make_deck(plain, {SampleMode::Draw, {0, 1, 0, 0}}, 1));
  EXPECT_EQ(filled[1], 4096);
  EXPECT_LE(spread({filled[0], filled[2], filled[3]}), 1);

  // Each row can have only half of the hot experts, since they are in different groups.
  const DeckShape grouped = shape_of(256, 8, 8, 4);
  const Deck limited = deck_of(grouped, "spread:8:100%");
  EXPECT_TRUE(has_legal_rows(grouped, limited));
  EXPECT_EQ(loads(grouped, limited)[32], grouped.rows / 2);
  EXPECT_NE(limited.shortfall.value_or("").find("from 4 of 8 groups, the nearest load that was found moves 50%"),
            std::string::npos);
}

TEST(Deck, HasLegalRowsForAnyShapeAndShares) {
  Shuffler dice(3);
  const auto between = [&](int lowest, int highest) {
    return lowest + static_cast<int>(dice.below(highest - lowest + 1));
  };
  for (int trial = 0; trial < 60; ++trial) {
    const int groups = between(1, 6);
    const int size = between(1, 7);
    const int kept = between(1, groups);
    const DeckShape shape = shape_of(groups * size, between(1, std::min(kept * size, 9)), groups, kept);
    std::vector<double> counts(shape.experts);
    for (double &count : counts)
      count = between(0, 1) * std::pow(10, between(-3, 3));
    counts[dice.below(counts.size())] = 1;
    SCOPED_TRACE(cat(shape.top_k, " of ", kept, " of ", groups, " groups: ", join(counts, " ")));
    ASSERT_TRUE(has_legal_rows(shape, make_deck(shape, {SampleMode::Draw, normalized(counts, shape.experts)}, trial)));
    const Deck balanced = deck_of(shape, "balanced");
    ASSERT_TRUE(has_legal_rows(shape, balanced));
    ASSERT_LE(spread(loads(shape, balanced)), shape.top_k % kept == 0 ? 0 : 2);
  }
}

// Even counts could also come from a few sets of experts, repeated. Ranks would then be more even than under real
// routing.
TEST(Deck, ItsRowsAreAsVariedAsIndependentDraws) {
  const DeckShape shape = shape_of(8, 2);
  const Deck deck = deck_of(shape, "uniform");
  std::map<std::pair<int, int>, int> pairs;
  int repeats = 0;
  for (int row = 0; row < shape.rows; ++row) {
    ++pairs[{row_of(shape, deck, row)[0], row_of(shape, deck, row)[1]}];
    repeats += row_of(shape, deck, row)[0] == row_of(shape, deck, row + 1)[0] ? 1 : 0;
  }
  ASSERT_EQ(pairs.size(), 56U);
  double chi_square = 0;
  for (const auto &[pair, count] : pairs)
    chi_square += std::pow(count - shape.rows / 56.0, 2) / (shape.rows / 56.0);
  EXPECT_LT(chi_square, 93.17); // exceeded once in a thousand times, with 55 degrees of freedom
  EXPECT_NEAR(repeats, shape.rows / 8.0, 4 * std::sqrt(shape.rows * 7 / 64.0));
  EXPECT_EQ(deck.ids, deck_of(shape, "uniform").ids);
  EXPECT_NE(deck.ids, deck_of(shape, "uniform", 2).ids);
}

TEST(Deck, BalancedIsEvenOverRanksInAnyBatch) {
  for (const DeckShape &shape :
       {shape_of(256, 8, 8, 4), shape_of(160, 6, 8, 3), shape_of(128, 8), shape_of(384, 8), shape_of(60, 4)}) {
    const Deck deck = deck_of(shape, "balanced");
    for (int ranks = 2; ranks <= shape.experts; ++ranks) {
      if (shape.experts % ranks != 0)
        continue;
      // A row that keeps half of the groups gives each two slots.
      const bool is_exact = ranks == shape.experts || std::has_single_bit(static_cast<unsigned>(ranks));
      const int step = ranks <= shape.groups ? shape.top_k / shape.groups_kept : 1;
      const int most = is_exact ? step : 6;
      for (const int first_row : {0, 1, 77, shape.rows - 3})
        for (int rows = 1; rows <= 70; ++rows)
          ASSERT_LE(spread(loads(shape, deck, ranks, first_row, rows)), most)
              << shape.experts << " experts, " << ranks << " ranks, " << rows << " rows from " << first_row;
    }
  }
  const DeckShape shape = shape_of(256, 8, 8, 4);
  EXPECT_EQ(loads(shape, deck_of(shape, "balanced"), 8, 5, 4), std::vector(8, 4));
}

} // namespace
} // namespace moegen::test
