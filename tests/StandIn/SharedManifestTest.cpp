// Ranks on several hosts that write one manifest.
#include <list>

#include "Cache/Manifest.h"
#include "Kinds/Router/Spec.h"
#include "StandIn/Faults.h"
#include "StandIn/StandInTest.h"

namespace moegen::test {
namespace {

class SharedManifest : public StandInTest {
protected:
  static void note(int experts) { note_in_manifest({RouterSpec{.experts = experts, .top_k = 1}}); }

  [[nodiscard]] std::multiset<int> listed() const {
    std::multiset<int> experts;
    for (const ManifestEntry &entry : read_manifest(path))
      experts.insert(entry.spec.as<RouterSpec>()->experts);
    return experts;
  }

  const std::filesystem::path path = folder / "routers.jsonl";
  const ScopedVariable variable{"MOEGEN_MANIFEST", path};
};

TEST_F(SharedManifest, AWriterThatIsOvertakenLosesNoLine) {
  for (const Fault fault : {Fault::StopBeforeWrite, Fault::StopBeforeRename}) {
    std::filesystem::remove(path);
    note(2);
    Child slow(fault, [] { note(3); });
    ASSERT_TRUE(slow.stops());
    note(4);
    slow.resume();
    EXPECT_TRUE(slow.succeeds());
    EXPECT_EQ(listed(), (std::multiset{2, 3, 4}));
  }
}

TEST_F(SharedManifest, AKilledWriterHoldsNobodyUpAndLeavesNothing) {
  Child killed(Fault::StopBeforeRename, [] { note(3); });
  ASSERT_TRUE(killed.stops());
  killed.kill();
  note(4);
  EXPECT_EQ(listed(), std::multiset{4});
  EXPECT_EQ(list_folder(folder.path()), std::vector{path});
}

TEST_F(SharedManifest, RanksThatRaceListEachSpecOnce) {
  std::list<Child> ranks;
  std::multiset<int> expected = {100};
  for (int rank = 2; rank < 34; ++rank) {
    expected.insert(rank);
    ASSERT_TRUE(ranks
                    .emplace_back(Fault::StopBeforeWrite,
                                  [rank] {
                                    note(100);
                                    note(rank);
                                  })
                    .stops());
  }
  for (const Child &rank : ranks)
    rank.resume();
  for (Child &rank : ranks)
    EXPECT_TRUE(rank.succeeds());
  EXPECT_EQ(listed(), expected);
}

TEST_F(SharedManifest, AFullDiskOrWriteProtectionLeavesItWhole) {
  note(2);
  const auto warns = [](Fault fault, const char *cause) {
    return Child(fault,
                 [&] {
                   testing::internal::CaptureStderr();
                   note(3);
                   EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), cause));
                 })
        .succeeds();
  };
  EXPECT_TRUE(warns(Fault::FullAtFlush, "No space"));
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  EXPECT_TRUE(warns(Fault::None, "write-protected"));
  EXPECT_EQ(listed(), std::multiset{2});
}

} // namespace
} // namespace moegen::test
