#include "Support/Text.h"

#include <gtest/gtest.h>

#include "Support/Figures.h"
#include "Support/Hash.h"

namespace moegen {
namespace {

TEST(Text, SplitKeepsEmptyPartsAndJoinUndoesIt) {
  const std::vector<std::string> parts = {"", "a", "", "b", ""};
  EXPECT_EQ(split(",a,,b,", ','), parts);
  EXPECT_EQ(join(parts, ","), ",a,,b,");
}

TEST(Text, OnlyACountOfOneIsSingular) {
  EXPECT_EQ(counted(0, "row"), "0 rows");
  EXPECT_EQ(counted(1, "row"), "1 row");
  EXPECT_EQ(counted(1, "entry", "entries"), "1 entry");
  EXPECT_EQ(counted(21, "entry", "entries"), "21 entries");
}

TEST(Text, Trims) {
  EXPECT_EQ(trim(" \ta b\r\n"), "a b");
  EXPECT_EQ(trim(" \n"), "");
}

TEST(Text, ReplacementsAreNotSearchedAgain) { EXPECT_EQ(replace_all("a-a", "a", "aa"), "aa-aa"); }

TEST(Text, QuoteHidesControlCharactersAndCutsLongText) {
  EXPECT_EQ(quote("a\x1b[2J\n"), "'a?[2J?'");
  EXPECT_EQ(quote(std::string(500, 'x')), cat('\'', std::string(80, 'x'), "...'"));
}

TEST(Text, NearestFindsTyposAndLongerNames) {
  const std::vector<std::string> fields = {"top_k", "experts", "epsilon"};
  EXPECT_EQ(nearest("TopK", fields), "top_k");
  EXPECT_EQ(nearest("num_experts", fields), "experts");
}

// Cache entries outlive releases. This is XXH3-128's published value for no bytes.
TEST(Hash, IsXxh3) { EXPECT_EQ(hash_hex(""), "99aa06d3014798d86001c324468d497f"); }

// Each range of lengths has its own algorithm. These are libxxhash's digests; some have halves that start with 0.
TEST(Hash, IsXxh3AtEveryLength) {
  for (const auto &[length, digest] :
       std::initializer_list<std::pair<int, const char *>>{{3, "8467ca65b94d45f975920d64d617a183"},
                                                           {8, "a2560a4ef6cd547b926874e5432bc207"},
                                                           {16, "ceb3fbd8af7001ac76ba55acf0be061e"},
                                                           {18, "0bbd149ef289cb324d7e6e6135dd78b1"},
                                                           {180, "00756768074c544007164dda9eeebcf7"},
                                                           {241, "586c2f1b13edf30f14da9e5c301a6a1d"},
                                                           {5000, "c40b706e6ba9af508d8567cbc9ee3d90"}})
    EXPECT_EQ(hash_hex(std::string(length, 'x')), digest) << length;
}

} // namespace
} // namespace moegen
