// Running out of memory, on the host, on the GPU and in NVRTC.
#include <fstream>
#include <sys/resource.h>

#include "Runtime/Gpu.h"
#include "StandIn/Faults.h"
#include "StandIn/StandInTest.h"
#include "moegen/c_api.h"

namespace moegen::test {
namespace {

class Memory : public StandInTest {
protected:
  void TearDown() override { stand_in::driver().is_full = false; }

  // A file that may be read, and that does not fit once this returns.
  [[nodiscard]] std::string file_that_does_not_fit() const {
    const std::filesystem::path path = folder / "large.json";
    write_file(path, "");
    std::filesystem::resize_file(path, kLongestTextFile);
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * ::getpagesize() + (8 << 20);
    const rlimit limit = {bytes, bytes};
    EXPECT_EQ(::setrlimit(RLIMIT_AS, &limit), 0);
    return path;
  }
};

TEST_F(Memory, TheHostsIsNamedInCAndCpp) {
  EXPECT_TRUE(Child(Fault::None, [&] {
                Distributions distributions(8, 1, 0, 0);
                const std::string path = file_that_does_not_fit();
                EXPECT_TRUE(fails(ErrorKind::Unavailable, "out of host memory", [&] { distributions.set(path); }));
                moegen_spec *read = nullptr;
                EXPECT_EQ(moegen_spec_from_config(path.c_str(), &read), MOEGEN_UNAVAILABLE);
                EXPECT_TRUE(contains(moegen_last_error(), "out of host memory"));
              }).succeeds());
}

TEST_F(Memory, TheGpusIsNamedAndIsNoCacheMiss) {
  ASSERT_TRUE(Child(Fault::None, [&] { prepared(spec); }).succeeds());
  stand_in::driver().is_full = true;
  const ScopedVariable cache_only("MOEGEN_CACHE_ONLY", "1");
  EXPECT_TRUE(fails(ErrorKind::CudaFailure, "load the kernel: out of GPU memory", [&] { prepared(spec); }));
  EXPECT_TRUE(fails(ErrorKind::CudaFailure, "out of GPU memory", [] { std::ignore = Gpu(0).allocate(1); }));
}

TEST_F(Memory, NvrtcsIsNamedAndIsNoBug) {
  const ScopedVariable full("STAND_IN_NVRTC_IS_FULL", "1");
  EXPECT_TRUE(fails(ErrorKind::Unavailable, "compile the kernel: out of host memory", [&] { prepared(spec); }));
}

} // namespace
} // namespace moegen::test
