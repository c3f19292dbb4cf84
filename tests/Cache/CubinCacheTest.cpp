#include "Cache/CubinCache.h"

#include <algorithm>
#include <future>

#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Common/ScopedVariable.h"
#include "Compiler/Compiler.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Router/Spec.h"
#include "Support/Files.h"
#include "Support/Hash.h"

namespace moegen::test {
namespace {

class Cache : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_TRUE(cache.store(cubin));
    entry = list_folder(folder / "cubins").at(0);
  }

  [[nodiscard]] bool hits() const { return cache.find(cubin.key).has_value(); }

  const TemporaryFolder folder;
  const CubinCache cache{folder.path()};
  const Cubin cubin = {hash_hex("key"), "kernel", {9, 0}, 13000, 40, 8, std::string("two\nlines\0", 10)};
  std::filesystem::path entry;
};

TEST_F(Cache, FindsWhatWasStored) {
  const Cubin found = CubinCache(folder.path()).find(cubin.key).value_or(Cubin{});
  EXPECT_EQ(found.image, cubin.image);
  EXPECT_EQ(encode_entry(found), encode_entry(cubin));
  EXPECT_FALSE(cache.find("other"));
}

TEST_F(Cache, AnEntryCutAtAnyLengthIsAMissUntilStoredAgain) {
  const std::string bytes = encode_entry(cubin);
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    write_file(entry, bytes.substr(0, length));
    EXPECT_FALSE(hits()) << length;
  }
  EXPECT_TRUE(cache.store(cubin));
  EXPECT_TRUE(hits());
}

TEST_F(Cache, AnyFlippedByteIsAMiss) {
  for (std::size_t at = 0; at < encode_entry(cubin).size(); ++at) {
    std::string bytes = encode_entry(cubin);
    bytes[at] ^= 1;
    write_file(entry, bytes);
    EXPECT_FALSE(hits()) << at;
  }
}

TEST_F(Cache, AnotherKeysEntryIsAMiss) {
  Cubin other = cubin;
  other.key = hash_hex("other");
  write_file(entry, encode_entry(other));
  EXPECT_FALSE(hits());
}

TEST_F(Cache, ReadersNeverMissWhileWritersRace) {
  std::array<std::future<bool>, 8> workers;
  for (std::future<bool> &worker : workers)
    worker = std::async(std::launch::async, [&] {
      bool sound = true;
      for (int round = 0; round < 20; ++round)
        sound = sound && cache.store(cubin) && hits();
      return sound;
    });
  for (std::future<bool> &worker : workers)
    EXPECT_TRUE(worker.get());
  EXPECT_EQ(list_folder(entry.parent_path()), std::vector{entry});
}

TEST_F(Cache, WithNowhereToWriteItWarnsOnceAndCarriesOn) {
  testing::internal::CaptureStderr();
  // Not even root can make a folder inside a file.
  for (const CubinCache &unusable : {CubinCache(entry / "below"), CubinCache(std::nullopt)}) {
    EXPECT_FALSE(unusable.store(cubin));
    EXPECT_FALSE(unusable.find(cubin.key));
    EXPECT_TRUE(unusable.entries().empty());
  }
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(contains(warnings, "MOEGEN_CACHE_DIR"));
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
}

TEST_F(Cache, ListsSoundEntriesAndClearsOnlyEntries) {
  const std::filesystem::path notes = entry.parent_path() / "notes.txt";
  write_file(notes, "someone's");
  write_file(entry.parent_path() / "damaged.entry", "junk");
  EXPECT_EQ(cache.entries().size(), 1U);
  EXPECT_EQ(cache.clear(), 2);
  EXPECT_EQ(list_folder(entry.parent_path()), std::vector{notes});
}

TEST(CacheFolder, FollowsTheEnvironment) {
  const auto folder_with = [](const char *chosen, const char *caches, const char *home) {
    const ScopedVariable chosen_variable("MOEGEN_CACHE_DIR", chosen);
    const ScopedVariable caches_variable("XDG_CACHE_HOME", caches);
    const ScopedVariable home_variable("HOME", home);
    return cache_folder().value_or("none").string();
  };
  EXPECT_EQ(folder_with("/chosen", "/caches", "/home"), "/chosen");
  EXPECT_EQ(folder_with("", "/caches", "/home"), "/caches/moe-gen");
  EXPECT_EQ(folder_with("", "relative", "/home"), "/home/.cache/moe-gen");
  EXPECT_EQ(folder_with("", "", ""), "none");
}

TEST(CacheKey, ChangesWithTheCodeAndTargetButNotWithScale) {
  const std::vector<Schedule> schedules = legal_schedules(RouterSpec::from_model("mixtral"));
  const auto key_of = [](std::string_view fields, const Schedule &schedule, cuda::Arch arch = {9, 0}) {
    return cubin_key(generate_router(model_with("mixtral", fields), schedule), arch);
  };
  const std::string key = key_of("{}", schedules.front());
  EXPECT_EQ(key_of(R"({"scale": 3})", schedules.front()), key);
  EXPECT_NE(key_of(R"({"epsilon": 0.5})", schedules.front()), key);
  EXPECT_NE(key_of("{}", schedules.back()), key);
  EXPECT_NE(key_of("{}", schedules.front(), {8, 0}), key);
}

} // namespace
} // namespace moegen::test
