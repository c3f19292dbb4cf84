#include "Common/Endurance.h"
#include "Gpu/GpuTest.h"
#include "Support/DynamicLibrary.h"

namespace moegen::test {
namespace {

class GpuEndurance : public GpuTest {
protected:
  // Of the whole device, whoever uses it.
  [[nodiscard]] std::int64_t device_bytes() const {
    std::string why;
    cuda::Status (*memory_info)(std::size_t *, std::size_t *) = nullptr;
    DynamicLibrary::open("libcuda.so.1", why).value().bind(memory_info, "cuMemGetInfo_v2");
    const cuda::ContextScope scope(gpu().context());
    std::size_t free = 0;
    std::size_t total = 0;
    cuda::check(memory_info(&free, &total), "read the GPU's free memory");
    return static_cast<std::int64_t>(total - free);
  }

  const RouterSpec spec = {.experts = 12, .top_k = 2};
};

// Under compute-sanitizer, leave it out: it would be slow, and the tool keeps memory of its own.
TEST_F(GpuEndurance, AMillionLaunchesAndAThousandPreparesLeaveMemoryFlat) {
  const Tensors inputs = sample_inputs(spec, 3, Sample::Hard, 0);
  const DeviceCall call(spec, gpu(), inputs);
  const auto serve = [&](int cycles) {
    prepare_and_launch(spec, args_of<RouteArgs>(spec, call), stream().handle(), cycles);
    stream().synchronize();
  };
  serve(50); // the driver's queues reach their size
  std::int64_t host_growth = 0;
  std::int64_t device_growth = 1;
  // Another process can take device memory meanwhile, but only a leak does so every time.
  for (int attempt = 0; attempt < 3 && device_growth > 0; ++attempt) {
    const std::int64_t device = device_bytes();
    const std::int64_t host = heap_bytes();
    serve(1000);
    host_growth = heap_bytes() - host;
    device_growth = device_bytes() - device;
  }
  EXPECT_LE(device_growth, 0);
  EXPECT_LT(host_growth, 1'000'000); // a byte a launch
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

} // namespace
} // namespace moegen::test
