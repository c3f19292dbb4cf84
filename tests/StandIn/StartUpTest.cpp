// Ranks that start on a shared or faulty file system. Each is a process of its own, with nothing loaded.
#include <algorithm>
#include <list>
#include <sys/stat.h>

#include "Cache/Export.h"
#include "Kinds/Router/Spec.h"
#include "StandIn/Faults.h"
#include "StandIn/StandInTest.h"

namespace fs = std::filesystem;

namespace moegen::test {
namespace {

class StartUp : public StandInTest {
protected:
  // Prepares and launches, and returns the warnings.
  [[nodiscard]] std::string start(long compiles) const {
    const long before = stand_in::compiles().get();
    testing::internal::CaptureStderr();
    EXPECT_NO_THROW(EXPECT_TRUE(contains(*launch(prepared(spec)).image, "moe_route_e12_k2")));
    EXPECT_EQ(stand_in::compiles().get() - before, compiles);
    return testing::internal::GetCapturedStderr();
  }

  [[nodiscard]] bool starts_quietly(long compiles, Fault fault = Fault::None) const {
    return Child(fault, [&] { EXPECT_EQ(start(compiles), ""); }).succeeds();
  }

  void expect_one_warning_of(std::string_view cause) const {
    testing::internal::CaptureStderr();
    for (const RouterSpec &each : {spec, unseen_spec()})
      EXPECT_NO_THROW(launch(prepared(each)));
    const std::string warnings = testing::internal::GetCapturedStderr();
    EXPECT_TRUE(contains(warnings, cause));
    EXPECT_EQ(std::ranges::count(warnings, '\n'), 1) << warnings;
  }

  [[nodiscard]] std::vector<fs::path> files() const { return list_folder(folder / "cubins"); }

  [[nodiscard]] Record record(const std::string &gpu, const std::string &schedule = kSchedule) const {
    return {{gpu, {9, 0}, 16}, Spec(spec)->of_kernels(), 1, schedule};
  }
};

TEST_F(StartUp, ASecondProcessCompilesNothing) {
  EXPECT_TRUE(starts_quietly(1));
  EXPECT_TRUE(starts_quietly(0));
}

TEST_F(StartUp, AGpuThatNvrtcLacksGetsAnEarlierMinorVersionFromOneCompile) {
  const ScopedVariable archs("STAND_IN_NVRTC_ARCHS", "80 90");
  for (const long compiles : {1, 0})
    EXPECT_TRUE(Child(Fault::None, [&] {
                  stand_in::driver().version = 13010; // for which this process has not chosen an NVRTC yet
                  const long before = stand_in::compiles().get();
                  EXPECT_TRUE(contains(*launch(prepared(spec, stand_in::kSm86Device)).image, "cubin sm_80"));
                  EXPECT_EQ(stand_in::compiles().get() - before, compiles);
                }).succeeds());
}

TEST_F(StartUp, SixteenColdRanksRaceOnOneKey) {
  std::list<Child> ranks;
  for (int rank = 0; rank < 16; ++rank)
    ranks.emplace_back(Fault::StopBeforeRename, [&] {
      EXPECT_EQ(start(1), "");
      EXPECT_EQ(*stand_in::launched().image + '\0', CubinCache().entries().at(0).image);
    });
  for (Child &rank : ranks)
    ASSERT_TRUE(rank.stops());
  for (const Child &rank : ranks)
    rank.resume();
  for (Child &rank : ranks)
    EXPECT_TRUE(rank.succeeds());
  EXPECT_EQ(files().size(), 1U);
}

TEST_F(StartUp, AStoppedOrKilledWriterHoldsNobodyUp) {
  Child writer(Fault::StopBeforeRename, [&] { prepared(spec); });
  ASSERT_TRUE(writer.stops());
  EXPECT_TRUE(starts_quietly(1));
  writer.kill();
  EXPECT_EQ(CubinCache().clear(), 1);
  EXPECT_TRUE(starts_quietly(1));

  // Its draft stays for as long as it could be a live writer's.
  ASSERT_EQ(files().size(), 2U);
  for (const fs::path &path : files())
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(25));
  CubinCache().trim({});
  ASSERT_EQ(files().size(), 1U);
  EXPECT_EQ(files()[0].extension(), ".entry");
}

TEST_F(StartUp, AFailedWriteWarnsOnceAndLeavesNothing) {
  for (const auto &[fault, error] : {std::pair(Fault::ReadOnly, EROFS),
                                     {Fault::FullAtWrite, ENOSPC},
                                     {Fault::FullAtClose, EDQUOT},
                                     {Fault::RenameFails, EIO}}) {
    EXPECT_TRUE(Child(fault, [&] { expect_one_warning_of(std::generic_category().message(error)); }).succeeds());
    EXPECT_TRUE(files().empty());
  }
}

TEST_F(StartUp, WithNoHomeItWorksFromMemory) {
  const ScopedVariable chosen("MOEGEN_CACHE_DIR", std::nullopt);
  const ScopedVariable caches("XDG_CACHE_HOME", std::nullopt);
  const ScopedVariable home("HOME", std::nullopt);
  EXPECT_TRUE(Child(Fault::None, [&] { expect_one_warning_of("HOME is not set"); }).succeeds());
}

TEST_F(StartUp, AnEntryThatCannotBeReadBackIsNotNeeded) {
  for (const Fault fault : {Fault::EntriesReadAsMissing, Fault::EntriesReadAsStale, Fault::EntriesReadAsMissing})
    EXPECT_TRUE(starts_quietly(1, fault));
}

TEST_F(StartUp, AHitNeedsNoWrite) {
  ASSERT_TRUE(starts_quietly(1));
  EXPECT_TRUE(starts_quietly(0, Fault::ReadOnly));
}

TEST_F(StartUp, AnEntryThatIsDamagedOrThatTheDriverRefusesIsRepaired) {
  ASSERT_TRUE(starts_quietly(1));
  Cubin refused = CubinCache().entries().at(0);
  fs::resize_file(files().at(0), 1000);
  EXPECT_TRUE(starts_quietly(1));
  refused.image = "cubin sm_100";
  CubinCache().save(refused);
  EXPECT_TRUE(starts_quietly(1));
  EXPECT_TRUE(starts_quietly(0));
}

TEST_F(StartUp, PipesInTheCacheDoNotHangIt) {
  ASSERT_TRUE(starts_quietly(1));
  const fs::path entry = files().at(0);
  fs::remove(entry);
  make_folders(folder / "tuning/e12-k2");
  for (const fs::path &pipe : {entry, folder / "tuning/e12-k2/pipe.json"})
    ASSERT_EQ(::mkfifo(pipe.c_str(), 0644), 0);
  EXPECT_TRUE(starts_quietly(1));
  EXPECT_TRUE(fs::is_regular_file(entry));
  EXPECT_TRUE(Child(Fault::None, [&] { const Router by_records(spec, 0); }).succeeds());
}

TEST_F(StartUp, WhatAnyoneCanWriteToIsNotRun) {
  ASSERT_TRUE(starts_quietly(1));
  for (const fs::path &open : {folder.path(), folder / "cubins", files().at(0)}) {
    fs::permissions(open, fs::perms::others_write, fs::perm_options::add);
    EXPECT_TRUE(Child(Fault::None,
                      [&] {
                        const std::string warnings = start(1);
                        EXPECT_TRUE(contains(warnings, "anyone can write"));
                        EXPECT_EQ(std::ranges::count(warnings, '\n'), 1) << warnings;
                      })
                    .succeeds())
        << open;
    fs::permissions(open, fs::perms::others_write, fs::perm_options::remove);
  }
  EXPECT_TRUE(starts_quietly(0));
}

TEST_F(StartUp, TwoTunersThatWriteAtOnceLoseNeithersRecord) {
  Child first(Fault::StopBeforeRename, [&] { RecordStore().save(record("A")); });
  ASSERT_TRUE(first.stops());
  RecordStore().save(record("B"));
  first.resume();
  EXPECT_TRUE(first.succeeds());
  EXPECT_EQ(RecordStore().all().size(), 2U);
}

TEST_F(StartUp, ARecordThatCannotBeSavedIsAnErrorAndLeavesTheOldOne) {
  RecordStore().save(record("A"));
  const auto save = [&] { EXPECT_TRUE(refuses("cannot write", [&] { RecordStore().save(record("A", "other")); })); };
  for (const Fault fault : {Fault::FullAtWrite, Fault::FullAtFlush, Fault::FullAtClose, Fault::RenameFails})
    EXPECT_TRUE(Child(fault, save).succeeds());
  EXPECT_EQ(RecordStore().all().at(0).schedule, kSchedule);
}

TEST_F(StartUp, AnImportThatFillsTheDiskChangesNothing) {
  ASSERT_TRUE(starts_quietly(1));
  const Export contents = {{record("A"), record("B")}, CubinCache().entries()};
  ASSERT_EQ(CubinCache().clear(), 1);
  const auto work = [&] { EXPECT_TRUE(refuses("No space", [&] { import_cache(contents, false); })); };
  EXPECT_TRUE(Child(Fault::FullAtWrite, work, /*sound_drafts=*/2).succeeds());
  EXPECT_TRUE(files().empty());
  EXPECT_TRUE(list_folder(folder / "tuning/e12-k2").empty());
}

TEST_F(StartUp, ARecordFromAnotherProcessServesAnotherScale) {
  ASSERT_TRUE(Child(Fault::None, [&] { RecordStore().save(record("Stand-in GPU")); }).succeeds());
  RouterSpec scaled = spec;
  scaled.scale = 7;
  const Router router(scaled, 0);
  EXPECT_TRUE(contains(*launch(router, 4).image, kSchedule));
  EXPECT_FALSE(contains(*launch(router, 5).image, kSchedule));
}

TEST_F(StartUp, TheLogShowsSchedulesCompilesAndHits) {
  const ScopedVariable log("MOEGEN_LOG", "1");
  for (const auto &[compiles, line] :
       {std::pair(1, "]: compiled moe_route_e12_k2 for sm_90"), {0, "]: cache hit: moe_route_e12_k2 for sm_90"}})
    EXPECT_TRUE(Child(Fault::None, [&] {
                  const std::string text = start(compiles);
                  EXPECT_TRUE(contains(text, line));
                  EXPECT_TRUE(contains(text, "]: rows 5 to 48: warp-rows8-vec1 (named by the caller)\n"));
                }).succeeds());
}

} // namespace
} // namespace moegen::test
