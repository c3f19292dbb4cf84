#include "Support/Text.h"

#include <gtest/gtest.h>

#include "Support/Hash.h"

namespace moegen {
namespace {

TEST(Text, SplitKeepsEmptyPartsAndJoinUndoesIt) {
  const std::vector<std::string> parts = {"", "a", "", "b", ""};
  EXPECT_EQ(split(",a,,b,", ','), parts);
  EXPECT_EQ(join(parts, ","), ",a,,b,");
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
TEST(Hash, IsXxh3) {
  EXPECT_EQ(hash_hex(""), "99aa06d3014798d86001c324468d497f");
  EXPECT_NE(hash_hex("a"), hash_hex("b"));
}

} // namespace
} // namespace moegen
