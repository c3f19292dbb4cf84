// The cache of the emulator's builds, seen through a compiler that counts its runs.
#include <chrono>
#include <sys/stat.h>
#include <unistd.h>

#include <gtest/gtest.h>

#include "Common/ScopedVariable.h"
#include "Emulator/Emulator.h"
#include "Support/Files.h"
#include "Support/Text.h"

namespace fs = std::filesystem;

namespace moegen::test {
namespace {

class EmulatorCache : public testing::Test {
protected:
  EmulatorCache() {
    write_file(folder / "compiles", "");
    write_file(folder / "version", "1");
    write_file(folder / "compiler", "cd \"$(dirname \"$0\")\"\n"
                                    "case $* in *--version) exec cat version; esac\n"
                                    "printf . >>compiles\n"
                                    "exec " MOEGEN_TEST_CXX " \"$@\"\n");
  }

  // What a kernel that stores `expression` stores.
  [[nodiscard]] int run(std::string_view expression, const std::string &flag = "-DFLAG=0") const {
    const Emulator emulator({.compiler = {"sh", folder / "compiler", flag}, .cache = cache});
    int stored = -1;
    int *pointer = &stored;
    void *parameter = static_cast<void *>(&pointer);
    emulator
        .load({.name = "probe", .source = cat("void probe(int *out) { *out = ", expression, "; }\n"), .threads = 32})
        ->launch(1, &parameter, {});
    return stored;
  }

  [[nodiscard]] std::size_t compiles() const { return fs::file_size(folder / "compiles"); }
  [[nodiscard]] fs::path entry(std::string_view key) const { return root / "emulator" / cat(key, ".entry"); }

  const TemporaryFolder folder;
  const fs::path root = folder / "cache";
  const emulator::BuildCache cache{root};
};

TEST_F(EmulatorCache, CompilesOncePerSourceFlagsAndVersion) {
  EXPECT_EQ(run("FLAG + 7"), 7);
  EXPECT_EQ(run("FLAG + 7"), 7);
  EXPECT_EQ(compiles(), 1U);
  EXPECT_EQ(run("FLAG + 8"), 8);
  EXPECT_EQ(run("FLAG + 7", "-DFLAG=2"), 9);
  write_file(folder / "version", "2");
  EXPECT_EQ(run("FLAG + 7"), 7);
  EXPECT_EQ(compiles(), 4U);
  EXPECT_EQ(cache.clear(), 4);
  EXPECT_TRUE(fs::is_empty(root / "emulator"));
}

TEST_F(EmulatorCache, KernelsRunWhereNothingCanBeCached) {
  write_file(root, "not a folder");
  EXPECT_EQ(run("5"), 5);
}

TEST_F(EmulatorCache, ADamagedOrRenamedEntryIsAMiss) {
  cache.store("a", "library");
  ASSERT_EQ(cache.find("a"), "library");
  fs::copy_file(entry("a"), entry("b"));
  EXPECT_EQ(cache.find("b"), std::nullopt);
  fs::resize_file(entry("a"), fs::file_size(entry("a")) - 1);
  EXPECT_EQ(cache.find("a"), std::nullopt);
  cache.store("a", "library");
  EXPECT_EQ(cache.find("a"), "library");
}

TEST_F(EmulatorCache, AnEntryThatOthersCanWriteIsAMiss) {
  for (const fs::perms open : {fs::perms::group_write, fs::perms::others_write}) {
    cache.store("a", "library");
    ASSERT_EQ(cache.find("a"), "library");
    fs::permissions(entry("a"), open, fs::perm_options::add);
    EXPECT_EQ(cache.find("a"), std::nullopt);
  }
}

TEST_F(EmulatorCache, AnotherUsersEntryIsAMiss) {
  cache.store("a", "library");
  if (::chown(entry("a").c_str(), ::geteuid() + 1, -1) != 0)
    GTEST_SKIP() << "only root can give a file away";
  EXPECT_EQ(cache.find("a"), std::nullopt);
}

TEST_F(EmulatorCache, ALinkOrAPipeIsAMiss) {
  cache.store("a", "library");
  fs::rename(entry("a"), folder / "elsewhere");
  fs::create_symlink(folder / "elsewhere", entry("a"));
  EXPECT_EQ(cache.find("a"), std::nullopt);
  ASSERT_EQ(::mkfifo(entry("b").c_str(), 0600), 0);
  EXPECT_EQ(cache.find("b"), std::nullopt);
}

TEST_F(EmulatorCache, TheBuildUsedLongestAgoGoesFirst) {
  const ScopedVariable limit("MOEGEN_CACHE_MB", "1");
  const std::string library(400'000, 'x');
  const auto now = fs::file_time_type::clock::now();
  cache.store("used", library);
  fs::last_write_time(entry("used"), now - std::chrono::hours(9));
  cache.store("idle", library);
  fs::last_write_time(entry("idle"), now - std::chrono::hours(5));
  ASSERT_TRUE(cache.find("used"));
  cache.store("new", library);
  EXPECT_EQ(list_folder(root / "emulator"), (std::vector{entry("new"), entry("used")}));
}

} // namespace
} // namespace moegen::test
