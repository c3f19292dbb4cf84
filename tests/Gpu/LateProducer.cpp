#include "Gpu/LateProducer.h"

#include <array>

namespace moegen::test {
namespace {

constexpr const char *kSource = R"(
struct Copy {
  char *target;
  const char *source;
  unsigned long long bytes;
};
struct Copies {
  Copy at[24];
};

__device__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
  return now;
}

extern "C" __global__ void late_producer(Copies copies) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  for (const unsigned long long start = nanoseconds(); nanoseconds() - start < 100000;)
    __nanosleep(1000);
  for (const Copy &copy : copies.at)
    for (unsigned long long i = threadIdx.x; i < copy.bytes; i += blockDim.x)
      copy.target[i] = copy.source[i];
}
)";

} // namespace

LateProducer::LateProducer(const Device &gpu)
    : kernel_(gpu.load({.name = "late_producer", .source = kSource, .threads = 256})) {}

void LateProducer::launch(std::span<const Copy> copies, void *stream) const {
  std::array<Copy, 24> padded = {};
  for (std::size_t i = 0; i < copies.size(); ++i)
    padded.at(i) = copies[i];
  void *parameter = padded.data();
  kernel_->launch(1, &parameter, stream);
}

} // namespace moegen::test
