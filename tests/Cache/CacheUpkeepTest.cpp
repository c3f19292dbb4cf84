// The cache's size, its permissions, and what clearing, exporting and importing may touch.
#include <map>
#include <sys/stat.h>

#include "Cache/Export.h"
#include "Common/Assertions.h"
#include "Common/ScopedVariable.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Spec.h"
#include "Support/Files.h"
#include "Support/Hash.h"
#include "Support/Text.h"

namespace fs = std::filesystem;

namespace moegen::test {
namespace {

class CacheUpkeep : public testing::Test {
protected:
  // Three fit in the limit.
  static Cubin cubin(const std::string &name) {
    return {hash_hex(name), name, {9, 0}, 13000, 24, 0, std::string(300 << 10, 'x')};
  }

  static Record record(const std::string &schedule = "warp-rows2-vec1", std::int64_t rows = 1) {
    return {{"A", {9, 0}, 132}, Spec(RouterSpec{.experts = 8, .top_k = 2})->of_kernels(), rows, schedule};
  }

  [[nodiscard]] fs::path entry(const std::string &name) const { return root / "cubins" / (hash_hex(name) + ".entry"); }

  static void age(const fs::path &path, int days) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::days(days));
  }

  static std::set<std::string> kernels() {
    std::set<std::string> names;
    for (const Cubin &each : CubinCache().entries())
      names.insert(each.kernel);
    return names;
  }

  [[nodiscard]] std::map<fs::path, std::string> files() const {
    std::map<fs::path, std::string> all;
    for (const fs::directory_entry &file : fs::recursive_directory_iterator(folder.path()))
      if (file.is_regular_file())
        all[file] = read_file(file, 1 << 20);
    return all;
  }

  const TemporaryFolder folder;
  const fs::path root = folder / "cache";
  const ScopedVariable cache_variable{"MOEGEN_CACHE_DIR", root};
  const ScopedVariable limit_variable{"MOEGEN_CACHE_MB", "1"};
};

TEST_F(CacheUpkeep, TheKernelThatWasUsedLongestAgoGoesAndNoRecordDoes) {
  RecordStore().save(record());
  age(list_folder(root / "tuning/e8-k2").at(0), 100);
  for (const auto &[name, days] : {std::pair("a", 30), {"b", 20}, {"c", 10}}) {
    CubinCache().store(cubin(name));
    age(entry(name), days);
  }
  EXPECT_EQ(kernels().size(), 3U); // a listing is not a use
  ASSERT_TRUE(CubinCache().find(cubin("a").key));
  CubinCache().store(cubin("d"));
  EXPECT_EQ(kernels(), (std::set<std::string>{"a", "c", "d"}));
  CubinCache().store(cubin("e"));
  EXPECT_EQ(kernels(), (std::set<std::string>{"a", "d", "e"}));
  EXPECT_EQ(RecordStore().all().size(), 1U);
}

TEST_F(CacheUpkeep, SavingARecordRemovesStaleDrafts) {
  RecordStore().save(record());
  const fs::path draft = root / "tuning/e8-k2/.moe-gen-1.tmp";
  write_file(draft, "");
  age(draft, 2);
  RecordStore().save(record());
  EXPECT_FALSE(fs::exists(draft));
}

TEST_F(CacheUpkeep, AnImportPastTheLimitEvictsOnlyOlderKernels) {
  CubinCache().save(cubin("older"));
  import_cache({.cubins = {cubin("a"), cubin("b"), cubin("c"), cubin("d")}}, false);
  EXPECT_EQ(kernels(), (std::set<std::string>{"a", "b", "c", "d"}));
}

TEST_F(CacheUpkeep, ALimitThatIsNoNumberGivesTheUsualOne) {
  EXPECT_EQ(cache_limit(), 1U << 20);
  for (const char *setting : {"0", "-1", "2G", "99999999999999999999"}) {
    const ScopedVariable limit("MOEGEN_CACHE_MB", setting);
    EXPECT_EQ(cache_limit(), 256U << 20) << setting;
  }
}

TEST_F(CacheUpkeep, OnlyTheOwnerMayWriteWhateverTheUmask) {
  const mode_t usual = ::umask(0);
  import_cache({{record()}, {cubin("a")}}, false);
  ::umask(usual);
  ASSERT_EQ(files().size(), 2U);
  for (const fs::directory_entry &made : fs::recursive_directory_iterator(folder.path()))
    EXPECT_EQ(static_cast<int>(made.status().permissions()), made.is_directory() ? 0755 : 0644) << made.path();
}

TEST_F(CacheUpkeep, OneThatAnyoneCanWriteToIsNeitherReadNorWritten) {
  import_cache({{record()}, {cubin("a")}}, false);
  const auto before = files();
  fs::permissions(root, fs::perms::others_write, fs::perm_options::add);
  EXPECT_TRUE(kernels().empty());
  EXPECT_TRUE(RecordStore().with_shape_of(record().spec).empty());
  EXPECT_TRUE(refuses("anyone can write", [] { CubinCache().save(cubin("b")); }));
  EXPECT_TRUE(refuses("anyone can write", [] { RecordStore().require_writable(); }));
  EXPECT_TRUE(files() == before);
}

TEST_F(CacheUpkeep, AnImportWithAnUnknownScheduleChangesNothing) {
  for (const char *schedule : {"fast", "warp-rows999-vec1"}) {
    const Export contents = {{record(), record(schedule, 16)}, {cubin("a")}};
    EXPECT_TRUE(refuses(schedule, [&] { import_cache(contents, false); }));
    EXPECT_FALSE(fs::exists(root));
  }
}

TEST_F(CacheUpkeep, AnImportWithTwoRecordsOfOneBucketChangesNothing) {
  const Export contents = {.records = {record(), record("warp-rows4-vec1", 2)}};
  EXPECT_TRUE(refuses("at 2 rows is the second", [&] { import_cache(contents, true); }));
  EXPECT_FALSE(fs::exists(root));
}

TEST_F(CacheUpkeep, AnExportLeavesOutWhatAnImportWouldRefuse) {
  RecordStore().save(record());
  RecordStore().save(record("retired", 16));
  EXPECT_EQ(export_cache().records.size(), 1U);
}

TEST_F(CacheUpkeep, AnExportHoldsACopiedRecordOnce) {
  RecordStore().save(record());
  const fs::path saved = list_folder(root / "tuning" / "e8-k2").at(0);
  fs::copy_file(saved, saved.parent_path() / ("copy-of-" + saved.filename().string()));
  ASSERT_EQ(RecordStore().all().size(), 2U);
  EXPECT_EQ(export_cache().records.size(), 1U);
}

TEST_F(CacheUpkeep, AnImportWritesNowhereButTheCache) {
  Cubin climber = cubin("a");
  climber.key = "../../outside";
  EXPECT_TRUE(refuses("cubin 1 is damaged", [&] { decode_export(encode_export({.cubins = {climber}})); }));

  write_file(folder / "outside", "someone's");
  make_folders(root / "cubins");
  fs::create_symlink(folder / "outside", entry("a"));
  Record named = record();
  named.gpu.name = "../../../outside";
  import_cache({{named}, {cubin("a")}}, false);
  EXPECT_EQ(read_text_file(folder / "outside"), "someone's");
  EXPECT_EQ(list_folder(folder.path()).size(), 2U);
  EXPECT_EQ(list_folder(root / "tuning/e8-k2").size(), 1U);
}

TEST_F(CacheUpkeep, AnExportWithMoreThanItsIndexListsIsRefused) {
  const std::string sound = encode_export({});
  const std::string body = sound.substr(sound.find('\n') + 1) + "more";
  EXPECT_TRUE(refuses("4 bytes follow", [&] { decode_export(cat("moe-gen export 1 ", hash_hex(body), '\n', body)); }));
}

TEST_F(CacheUpkeep, AnEntryWhoseKernelHasNoProperNameIsDamaged) {
  EXPECT_FALSE(decode_entry(encode_entry(cubin("two\nlines"))));
}

TEST_F(CacheUpkeep, RecordsOfALaterReleaseSurviveEverything) {
  Json newer_field = records_to_json(std::vector{record()});
  newer_field["routers"][0]["spec"]["not_yet_invented"] = true;
  make_folders(root / "tuning/e8-k2");
  write_file(root / "tuning/e8-k2/000000000000000a-rows1-v1.json", to_text(newer_field));
  write_file(root / "tuning/e8-k2/000000000000000b-rows1-v2.json", R"({"version": 2, "winners": {}})");
  const auto before = files();

  write_file(root / "tuning/e8-k2/000000000000000c-rows1-v1.json", R"({"vers)");
  import_cache({{record()}, {cubin("a")}}, /*replace=*/true);
  EXPECT_EQ(import_cache(export_cache(), /*replace=*/true), 1U);
  EXPECT_EQ(CubinCache().clear(), 1);
  EXPECT_EQ(RecordStore().clear(), 2);
  EXPECT_TRUE(files() == before);
}

} // namespace
} // namespace moegen::test
