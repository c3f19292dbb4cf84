// What a kernel can ask of its launch, on kernels of a few lines.
#include "Common/Features.h"
#include "Gpu/GpuTest.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

constexpr int kBlocks = 4;

// Each block fills its shared memory with the words' numbers, and other threads add them up.
constexpr const char *kSharedSource = R"(
extern "C" __global__ void probe(unsigned *out) {
  extern __shared__ unsigned words[];
  unsigned given;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(given));
  for (unsigned i = threadIdx.x; i < kWords; i += blockDim.x)
    words[i] = i + blockIdx.x;
  __syncthreads();
  unsigned sum = 0;
  for (unsigned i = threadIdx.x; i < kWords; i += blockDim.x)
    sum += words[kWords - 1 - i];
  atomicAdd(&out[2 * blockIdx.x], sum);
  out[2 * blockIdx.x + 1] = given;
}
)";

// Each block reads the shared memory of the other one in its cluster. The second barrier keeps that memory alive.
constexpr const char *kClusterSource = R"(
__device__ void sync_cluster() { asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory"); }

extern "C" __global__ void probe(unsigned *out) {
  __shared__ unsigned own;
  if (kWaits)
    asm volatile("griddepcontrol.wait;" ::: "memory");
  unsigned blocks, rank;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  if (threadIdx.x == 0)
    own = 100 + blockIdx.x;
  sync_cluster();
  const unsigned local = __cvta_generic_to_shared(&own);
  unsigned remote, theirs;
  asm volatile("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(local), "r"((rank + 1) % blocks));
  asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(theirs) : "r"(remote) : "memory");
  sync_cluster();
  out[2 * blockIdx.x] = theirs;
  out[2 * blockIdx.x + 1] = blocks;
}
)";

class GpuLaunch : public GpuTest {
protected:
  // Two words for each block, from a launch and from a graph's replay.
  void expect_words(const Kernel &kernel, const std::vector<unsigned> &expected) const {
    const std::shared_ptr<const LoadedKernel> loaded = gpu().load(kernel);
    const Tensor zeros = Tensor::zeros(DType::U32, {kBlocks, 2});
    const std::shared_ptr<void> memory = gpu().allocate(zeros.bytes.size());
    void *out = memory.get();
    void *parameter = static_cast<void *>(&out);
    const auto launch = [&] { loaded->launch(kBlocks, &parameter, stream().handle()); };
    const cuda::Owned graph = stream().capture(launch);
    for (const bool replays : {false, true}) {
      overwrite(gpu(), out, zeros);
      if (replays)
        stream().replay(graph);
      else
        launch();
      std::vector<unsigned> words(zeros.size());
      gpu().copy(words.data(), out, zeros.bytes.size());
      EXPECT_EQ(words, expected) << (replays ? "in a graph" : "on a stream");
    }
  }
};

TEST_F(GpuLaunch, GivesDynamicSharedMemoryPast48KiB) {
  for (const int bytes : {kMostSharedBytes + 1024, gpu().target().most_shared_bytes()}) {
    SCOPED_TRACE(cat(bytes, " bytes"));
    const unsigned words = bytes / 4;
    Kernel kernel = {
        .name = "probe", .source = cat("constexpr unsigned kWords = ", words, ';', kSharedSource), .threads = 96};
    kernel.shared_bytes = bytes;
    std::vector<unsigned> expected;
    for (unsigned block = 0; block < kBlocks; ++block)
      expected.insert(expected.end(), {words / 2 * (words - 1) + words * block, 4 * words});
    expect_words(kernel, expected);
  }
}

TEST_F(GpuLaunch, PutsTwoBlocksInACluster) {
  if (!gpu().target().has_clusters())
    GTEST_SKIP() << "clusters need sm_90 or later, and this GPU is " << gpu().model().arch.name();
  for (const bool waits : {false, true}) {
    SCOPED_TRACE(waits ? "with PDL" : "without PDL");
    Kernel kernel = {
        .name = "probe", .source = cat("constexpr bool kWaits = ", waits, ';', kClusterSource), .threads = 32};
    kernel.cluster_blocks = 2;
    kernel.waits = waits;
    expect_words(kernel, {101, 2, 100, 2, 103, 2, 102, 2});
  }
}

} // namespace
} // namespace moegen::test
