#pragma once

#include <optional>

#include "Check/ArgumentTensors.h"
#include "Common/Args.h"
#include "Common/Assertions.h"
#include "Cuda/Stream.h"
#include "Kinds/Activation/Spec.h"
#include "Kinds/Router/Chain.h"
#include "Runtime/Gpu.h"
#include "Tuning/DeviceCall.h"
#include "moegen/moegen.h"

namespace moegen::test {

// Device 0 and a stream. Without a GPU, the test is skipped.
class GpuTest : public testing::Test {
protected:
  void SetUp() override {
    try {
      gpu_ = std::make_unique<Gpu>(0);
    } catch (const Error &error) {
      if (error.kind() != ErrorKind::Unavailable)
        throw;
      GTEST_SKIP() << "this test needs a GPU: " << error.what();
    }
    stream_ = std::make_unique<cuda::Stream>(gpu_->context());
  }

  [[nodiscard]] const Gpu &gpu() const { return *gpu_; }
  [[nodiscard]] const cuda::Stream &stream() const { return *stream_; }

  [[nodiscard]] cuda::Owned capture(const Router &router, const RouteArgs &args) const {
    return stream().capture([&] { router.launch(args, stream().handle()); });
  }

  [[nodiscard]] testing::AssertionResult routes_samples_right(const Router &router, std::int64_t rows,
                                                              Sample kind = Sample::Hard) const {
    const Tensors inputs = sample_inputs(router.spec(), rows, kind, rows);
    const DeviceCall call(router.spec(), gpu(), inputs);
    router.launch(args_of<RouteArgs>(router.spec(), call), stream().handle());
    return routes_right(router.spec(), inputs, call.outputs());
  }

private:
  std::unique_ptr<Gpu> gpu_;
  std::unique_ptr<cuda::Stream> stream_;
};

} // namespace moegen::test
