#include "Cache/Manifest.h"

#include "Common/Assertions.h"
#include "Common/ScopedVariable.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Router/Spec.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

class ManifestTest : public testing::Test {
protected:
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "routers.jsonl";
  const ScopedVariable variable{"MOEGEN_MANIFEST", path};
  const RouterSpec spec = {.experts = 8, .top_k = 2};
  const std::string line = R"({"version": 1, "spec": {"experts": 4, "top_k": 1}})";
};

TEST_F(ManifestTest, ListsEachSetOfKernelsOnce) {
  const Schedule named = legal_schedules(spec).back();
  for (const ManifestEntry &entry :
       {ManifestEntry{spec, named}, {spec}, {RouterSpec{.experts = 8, .top_k = 2, .scale = 3}}, {spec, named}})
    note_in_manifest(entry);
  const std::vector<ManifestEntry> entries = read_manifest(path);
  ASSERT_EQ(entries.size(), 2U);
  EXPECT_EQ(entries[0].schedule, named);
  EXPECT_FALSE(entries[1].schedule);
}

TEST_F(ManifestTest, AddsToAFileWithNoFinalNewline) {
  write_file(path, line);
  note_in_manifest({spec});
  EXPECT_EQ(read_manifest(path).size(), 2U);
}

TEST_F(ManifestTest, NowhereToWriteIsOnlyAWarning) {
  const ScopedVariable nowhere("MOEGEN_MANIFEST", folder / "absent/routers.jsonl");
  testing::internal::CaptureStderr();
  note_in_manifest({spec});
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "MOEGEN_MANIFEST is not being written"));
}

TEST_F(ManifestTest, BadLinesAreRefusedByNumber) {
  for (const auto &[bad, message] :
       {std::pair(R"({"version": 1, "spec")", "not valid JSON"),
        {R"({"version": 2})", "version 2 is newer"},
        {R"({"version": 1, "spec": {"experts": 4, "top_k": 1}, "schedule": "fast"})", "schedule 'fast'"}}) {
    write_file(path, line + "\r\n\r\n" + bad);
    EXPECT_TRUE(refuses(std::string("routers.jsonl, line 3: ") + message, [&] { read_manifest(path); }));
  }
  write_file(path, "\n");
  EXPECT_TRUE(refuses("lists no router", [&] { read_manifest(path); }));
}

} // namespace
} // namespace moegen::test
