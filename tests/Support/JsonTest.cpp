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

TEST(Json, ErrorsGiveThePlaceAndTheCause) {
  for (const auto &[text, message] : std::initializer_list<std::pair<std::string, const char *>>{
           {"{\"a\\n\": 1,\n \"b\" 2}", "line 2, column 6, at '2}': Missing a colon"},
           {"[1, 2", "line 1, column 6, where the text ends: Missing a comma or ']'"},
           {"[\"open,\n1]", "line 1, column 8: A string is not closed"},
           {"[1, /* open", "A comment must"},
           {"[True]", "column 2, at 'True]': Invalid value"},
           {"[9e308]", "column 2, at '9e308]': Invalid number"},
           {"[NaN.5]", "Invalid number"},
           {"[\"caf\xe9\"]", "is not UTF-8"},
           {R"({"\udc00": 1})", "is not UTF-8"},
           {std::string("[1,\0 2]", 7), "These bytes are not text"}})
    EXPECT_TRUE(refuses(message, [&] { parse_json(text); })) << text;
}

TEST(Json, NumbersAreExact) {
  EXPECT_EQ(parse_json("[18446744073709551615, -9223372036854775808, 1.0, -0.0]").dump(),
            "[18446744073709551615,-9223372036854775808,1.0,-0.0]");
  EXPECT_EQ(parse_json("[18446744073709551616, 0.30000000000000004, 5e-324, 1e-99999]"),
            Json({0x1p64, 0.30000000000000004, 5e-324, 0.0}));
}

TEST(Json, SkipsAByteOrderMarkAndKeepsAnEscapedZero) {
  EXPECT_EQ(parse_json("\xef\xbb\xbf\"a\\u0000b\""), std::string("a\0b", 3));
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
