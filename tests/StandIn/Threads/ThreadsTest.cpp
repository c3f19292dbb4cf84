// ThreadSanitizer fails this program if it sees a race.
#include <latch>
#include <thread>

#include "StandIn/StandInTest.h"

namespace moegen::test {
namespace {

class Threads : public StandInTest {
protected:
  static void together(const std::function<void(int)> &work) {
    constexpr int kThreads = 8;
    std::latch start(kThreads);
    std::array<std::jthread, kThreads> threads;
    for (int i = 0; i < kThreads; ++i)
      threads[i] = std::jthread([&, i] {
        start.arrive_and_wait();
        EXPECT_NO_THROW(work(i));
      });
  }
};

// They race for the first use of the driver and NVRTC, for one kernel, and for different ones.
TEST_F(Threads, PrepareAndLaunchAtOnce) {
  const std::array specs = {spec, unseen_spec()};
  together([&](int thread) {
    const int device = thread / 2 % 2;
    const Router router(specs[thread % 2], device);
    for (const std::int64_t rows : {1, 100, 100000})
      EXPECT_EQ(launch(router, rows).device, device);
  });
}

TEST_F(Threads, LaunchOneRouterWhileOthersComeAndGo) {
  const Router shared(spec, 0);
  const RouterSpec other = unseen_spec();
  together([&](int thread) {
    for (int round = 1; round <= 4; ++round) {
      if (thread % 2 == 0)
        prepared(round % 2 == 0 ? spec : other);
      for (std::int64_t rows = 1; rows < 100000; rows *= 2)
        EXPECT_EQ(launch(shared, rows).device, 0);
    }
  });
}

TEST_F(Threads, MeetAFaultyCacheAtOnce) {
  write_file(folder / "cubins", "a file in place of the folder");
  together([&](int /*thread*/) { EXPECT_EQ(launch(prepared(spec)).device, 0); });
}

} // namespace
} // namespace moegen::test
