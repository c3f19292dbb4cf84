#include "Kernel/Extent.h"

#include <gtest/gtest.h>

namespace moegen::test {
namespace {

struct Formula {
  Extent extent;
  const char *text;
  const char *code;
  long long (*run)(long long rows, long long block);
};

// The code as text, and as this compiler understands it.
#define CODE(...)                                                                                                      \
  #__VA_ARGS__,                                                                                                        \
      []([[maybe_unused]] long long rows, [[maybe_unused]] long long block) -> long long { return __VA_ARGS__; }

std::vector<Formula> formulas() {
  const Extent rows = Extent::rows();
  const Extent block = Extent::size("block");
  return {
      {rows * 8 + 3, "rows * 8 + 3", CODE(rows * 8 + 3)},
      {(rows + 3) * 8, "(rows + 3) * 8", CODE((rows + 3) * 8)},
      {rows * (block + -1), "rows * (block - 1)", CODE(rows * (block - 1))},
      {ceil_div(rows * 8, 256), "ceil(rows * 8 / 256)", CODE((rows * 8 + 255) / 256)},
      {ceil_div(rows + 1, block), "ceil((rows + 1) / block)", CODE((rows + 1 + block - 1) / block)},
      {ceil_div(rows, block * 2), "ceil(rows / (block * 2))", CODE((rows + block * 2 - 1) / (block * 2))},
      {ceil_div(rows, block + 2), "ceil(rows / (block + 2))", CODE((rows + block + 2 - 1) / (block + 2))},
      {ceil_div(rows, 4) * 4, "ceil(rows / 4) * 4", CODE(((rows + 3) / 4) * 4)},
      {block * ceil_div(rows, 4), "block * ceil(rows / 4)", CODE(block * ((rows + 3) / 4))},
      {ceil_div(rows, ceil_div(block, 2)), "ceil(rows / ceil(block / 2))",
       CODE((rows + (block + 1) / 2 - 1) / ((block + 1) / 2))},
      {min(rows, 64) * 3, "min(rows, 64) * 3", CODE(std::min<long long>(rows, 64) * 3)},
      {max(block, rows + 1) + 2, "max(block, rows + 1) + 2", CODE(std::max<long long>(block, rows + 1) + 2)},
  };
}

TEST(Extent, ItsValueItsTextAndItsCodeAgree) {
  constexpr std::size_t kBlockSlot = 5;
  for (auto [extent, text, code, run] : formulas()) {
    EXPECT_EQ(extent.text(), text);
    EXPECT_EQ(extent.code(), code);
    extent.place([](std::string_view name) { return name == "rows" ? kRowsSlot : kBlockSlot; });
    for (const std::int64_t rows : {0, 1, 3, 4, 5, 33, 65, 0x7fffffff}) {
      for (const std::int64_t block : {1, 2, 7, 1 << 16}) {
        Frame frame;
        frame[kRowsSlot].set(rows);
        frame[kBlockSlot].set(block);
        EXPECT_EQ(extent.in(frame), run(rows, block)) << text << " with " << rows << " and " << block;
      }
    }
  }
}

TEST(Extent, ConstantsAndIdentitiesLeaveNoTrace) {
  const Extent rows = Extent::rows();
  for (const Extent &same : {rows + 0, rows * 1, Extent(1) * rows, ceil_div(rows, 1)})
    EXPECT_TRUE(same == rows) << same.text();
  EXPECT_EQ((ceil_div(Extent(7), 2) * 3 + min(Extent(1), 5)).text(), "13");
  EXPECT_EQ(min(rows, 1).at(9), 1);
  EXPECT_EQ(max(rows, 1).at(0), 1);
}

TEST(Extent, ADivisorThatIsStillUncheckedDoesNoHarm) {
  for (const std::int64_t rows : {0, -1})
    EXPECT_EQ(ceil_div(Extent(8), Extent::rows()).at(rows), 0);
}

} // namespace
} // namespace moegen::test
