#include "Common/Routers.h"
#include "Common/ScopedVariable.h"
#include "Compiler/Compiler.h"
#include "Gpu/GpuTest.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

class GpuPrepare : public GpuTest {
protected:
  // A process loads a kernel once, so only a new one makes it read the cache.
  static RouterSpec unseen_spec() {
    static int experts = 16;
    return {.experts = ++experts, .top_k = 3};
  }

  [[nodiscard]] Cubin compile() const { return compile_cubin(generate_router(spec, schedule), gpu().model().arch); }

  void expect_prepare_repairs(const Cubin &sound) const {
    EXPECT_TRUE(routes_samples_right(Router(spec, 0, {.schedule = schedule.name()}), 50));
    EXPECT_TRUE(CubinCache().find(sound.key).value_or(Cubin{}).image == sound.image);
  }

  const TemporaryFolder folder;
  const ScopedVariable cache_variable{"MOEGEN_CACHE_DIR", folder.path()};
  const RouterSpec spec = unseen_spec();
  const Schedule schedule = legal_schedules(spec).front();
};

TEST_F(GpuPrepare, RepairsADamagedCacheEntry) {
  const Cubin sound = compile();
  ASSERT_TRUE(CubinCache().store(sound));
  const std::filesystem::path entry = list_folder(folder / "cubins").at(0);
  std::filesystem::resize_file(entry, std::filesystem::file_size(entry) / 2);
  expect_prepare_repairs(sound);
}

// compute-sanitizer reports the driver's refusal as an error.
TEST_F(GpuPrepare, ProvokedRefusalOfAnEntryByTheDriverIsAMiss) {
  const Cubin sound = compile();
  Cubin unloadable = sound;
  unloadable.image = std::string(4096, 'x');
  ASSERT_TRUE(CubinCache().store(unloadable));
  expect_prepare_repairs(sound);
}

TEST_F(GpuPrepare, RefusesADeviceThatIsNotThere) {
  EXPECT_TRUE(refuses("no CUDA device 1000", [&] { const Router router(spec, 1000); }));
}

} // namespace
} // namespace moegen::test
