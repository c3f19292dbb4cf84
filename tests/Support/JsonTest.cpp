#include "Support/Json.h"

#include "Common/Assertions.h"

namespace moegen::test {
namespace {

TEST(Json, ReadsCommentsTrailingCommasAndBareNan) {
  EXPECT_EQ(parse_json("{\"a\": [1, 2, /* more */ ], // why\n \"b\": -Infinity, \"c\": NaN,}").dump(),
            R"({"a":[1,2],"b":"-Infinity","c":"NaN"})");
}

TEST(Json, LeavesStringsAlone) { EXPECT_EQ(parse_json(R"("NaN \" // ,]")").get<std::string>(), "NaN \" // ,]"); }

TEST(Json, RefusesWhatIsMalformed) {
  EXPECT_TRUE(refuses("line 2", [] { parse_json("{\n\"a\" 1}"); }));
  EXPECT_TRUE(refuses("not valid JSON", [] { parse_json(""); }));
  EXPECT_TRUE(refuses("not valid JSON", [] { parse_json("{} {}"); }));
  EXPECT_TRUE(refuses("'a' occurs twice", [] { parse_json(R"({"a": 1, "a": 2})"); }));
  EXPECT_TRUE(refuses("nested deeper", [] { parse_json(std::string(100000, '[')); }));
}

TEST(Json, IntegersMayBeWrittenInAnyExactWay) {
  for (const char *text : {"8", "8.0", "\" 8\""})
    EXPECT_EQ(as_int(parse_json(text), "field"), 8) << text;
  for (const char *text : {"8.5", "\"8x\"", "true", "null", "[8]", "NaN", "4294967304", "1e30"})
    EXPECT_TRUE(refuses("field", [&] { as_int(parse_json(text), "field"); })) << text;
}

TEST(Json, OtherValuesAreRefusedByName) {
  EXPECT_TRUE(as_bool("True", "field"));
  EXPECT_FALSE(as_bool(0, "field"));
  EXPECT_TRUE(refuses("field must be true or false", [] { as_bool(2, "field"); }));
  EXPECT_TRUE(refuses("field must be a finite number", [] { as_number("inf", "field"); }));
  EXPECT_TRUE(refuses("field must be a string", [] { as_string(1, "field"); }));
}

} // namespace
} // namespace moegen::test
