#include "Cache/Manifest.h"
#include "Common/Routers.h"
#include "Common/ScopedVariable.h"
#include "Compiler/Compiler.h"
#include "Gpu/GpuTest.h"
#include "Runtime/Choice.h"
#include "Support/Files.h"
#include "Support/Process.h"

namespace fs = std::filesystem;

namespace moegen::test {
namespace {

constexpr const char *kPrebuiltCache = "MOEGEN_TEST_PREBUILT_CACHE";

class GpuAheadOfTime : public GpuTest {
protected:
  void expect_served_without_nvrtc(const std::string &cache) const {
    const ScopedVariable cache_variable("MOEGEN_CACHE_DIR", cache);
    EXPECT_TRUE(fails(ErrorKind::Unavailable, "MOEGEN_NVRTC", [&] {
      compile_cubin(generate_router(spec, legal_schedules(spec).front()), gpu().model().arch);
    }));
    const Router router(spec, 0);
    for (const std::int64_t rows : {1, 131, 2049})
      EXPECT_TRUE(routes_samples_right(router, rows));
    for (const char *part : {"is not in the cache", "moe-gen compile", cache.c_str()})
      EXPECT_TRUE(fails(ErrorKind::Unavailable, part, [] { const Router missing({.experts = 13, .top_k = 2}, 0); }));
  }

  void allow_writing(fs::perm_options change) const {
    for (const fs::path &path : {folder.path(), folder / "cubins"})
      fs::permissions(path, fs::perms::owner_write, change);
  }

  const TemporaryFolder folder;
  const RouterSpec spec = {.experts = 12, .top_k = 2};
};

// A process keeps NVRTC once it has it, so this test runs again in a child.
TEST_F(GpuAheadOfTime, AReadOnlyCacheServesAHostWithoutNvrtc) {
  if (const auto cache = environment(kPrebuiltCache)) {
    expect_served_without_nvrtc(*cache);
    return;
  }
  const cuda::Arch arch = gpu().model().arch;
  for (const std::set<Schedule> &of_bucket : Chooser(spec).possible(arch))
    for (const Schedule &schedule : of_bucket)
      CubinCache(folder.path()).save(compile_cubin(generate_router(spec, schedule), arch));

  const ScopedVariable prebuilt(kPrebuiltCache, folder.path());
  const ScopedVariable nvrtc("MOEGEN_NVRTC", "/missing");
  const ScopedVariable cache_only("MOEGEN_CACHE_ONLY", "1");
  const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  allow_writing(fs::perm_options::remove);
  const ProcessResult child = run_process({fs::read_symlink("/proc/self/exe"), "--gtest_filter=*." + name});
  allow_writing(fs::perm_options::add);
  EXPECT_EQ(child.status, 0) << child.output;
  EXPECT_TRUE(contains(child.output, "] 1 test."));
  EXPECT_FALSE(contains(child.errors, "moe-gen: warning"));
}

TEST_F(GpuAheadOfTime, EqualPreparesShareALineOfTheManifest) {
  const ScopedVariable manifest("MOEGEN_MANIFEST", folder / "routers.jsonl");
  const Router first(spec, 0);
  const Router second(spec, 0);
  const std::vector<ManifestEntry> entries = read_manifest(folder / "routers.jsonl");
  ASSERT_EQ(entries.size(), 1U);
  EXPECT_EQ(entries[0].spec.as<RouterSpec>()->to_json(), spec.to_json());
}

} // namespace
} // namespace moegen::test
