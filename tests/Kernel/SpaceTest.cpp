// The names and choices that follow from a table of knobs.
#include <set>

#include <gtest/gtest.h>

#include "Kernel/Scheduling.h"

namespace moegen::test {
namespace {

struct Tiling {
  int rows = 8;
  int stages = 2;
  bool swizzle = false;
  bool late = false;

  static const Space &space() {
    static const Space space = {.prefix = "tile",
                                .knobs = {{"rows", {8, 16}}, {"stages", {1, 2, 4}}, {"swizzle"}, late_trigger()},
                                .admits = [](const Part &part) { return part.values[0] * part.values[1] < 64; }};
    return space;
  }
  auto knobs() { return std::tie(rows, stages, swizzle, late); }
};

struct Copying {
  int vector = 1;

  static const Space &space() {
    static const Space space = {"copy", {{"vec", {1, 4}}}};
    return space;
  }
  auto knobs() { return std::tie(vector); }
};

TEST(Space, ANameHasEachNumberAndTheSwitchesThatAreOn) {
  EXPECT_EQ(Part::of(Tiling()).name(), "tile-rows8-stages2");
  EXPECT_EQ(Part::of(Tiling{16, 1, false, true}).name(), "tile-rows16-stages1-late");
  const auto read = Tiling::space().parse("tile-rows16-stages2-swizzle").value().as<Tiling>();
  EXPECT_EQ(std::tie(read.rows, read.stages, read.swizzle, read.late), std::tuple(16, 2, true, false));
}

TEST(Space, ListsWhatItAdmitsOnceAndEachReadsBack) {
  const std::vector<Part> parts = Tiling::space().parts();
  std::set<std::string> names;
  for (const Part &part : parts) {
    names.insert(part.name());
    EXPECT_TRUE(Tiling::space().parse(part.name()) == part) << part.name();
  }
  EXPECT_EQ(parts.size(), 5U * 2 * 2);
  EXPECT_EQ(names.size(), parts.size());
  EXPECT_FALSE(names.contains("tile-rows16-stages4"));
}

TEST(Space, ReadsOnlyTheNameThatItWouldPrint) {
  for (const char *name : {"", "tile", "tile-rows8", "copy-rows8-stages2", "tile-stages2-rows8", "tile-rows08-stages2",
                           "tile-rows8-stages2-", "tile-rows8-stages2-late-swizzle", "tile-rows8-stages2-late1",
                           "tile-rows8-stages2-late-late", "tile-rows99999999999-stages2"})
    EXPECT_FALSE(Tiling::space().parse(name)) << name;
}

TEST(Space, AScheduleHasOnePartOfEach) {
  Schedule schedule = Schedule::of(Tiling{.swizzle = true, .late = true});
  EXPECT_FALSE(schedule.get<Copying>());
  schedule.set(Part::of(Copying{1}));
  schedule.set(Part::of(Copying{4}));
  EXPECT_EQ(schedule.name(), "tile-rows8-stages2-swizzle-late+copy-vec4");
  EXPECT_EQ(with_no_trigger(schedule).name(), "tile-rows8-stages2-swizzle+copy-vec4");
}

} // namespace
} // namespace moegen::test
