#include "Tuning/Workbench.h"

#include <algorithm>

#include "Reference/Samples.h"
#include "Tensor/RouterTensors.h"
#include "Tuning/Contest.h"

namespace moegen {
namespace {

constexpr std::int64_t kColdFromRows = 4096;
constexpr std::size_t kTimesL2 = 4;
constexpr std::size_t kAlignment = 512;

std::size_t aligned(std::size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

} // namespace

Workbench::Workbench(const RouterSpec &spec, const Gpu &gpu, std::int64_t rows)
    : spec_(spec), gpu_(gpu), stream_(gpu.context()),
      examiner_(spec, gpu, sample_inputs(spec, rows, Sample::Ordinary, 0)),
      logits_bytes_(examiner_.inputs().at("logits").bytes.size()), pitch_(aligned(logits_bytes_)) {
  const std::size_t cold_bytes = kTimesL2 * gpu.context().l2_bytes();
  if (rows >= kColdFromRows)
    copies_ = std::clamp<std::size_t>((cold_bytes + pitch_ - 1) / pitch_, 2, kLaunches);
  logits_ = gpu.allocate(copies_ * pitch_);
  for (std::size_t copy = 0; copy < copies_; ++copy)
    gpu.copy(static_cast<char *>(logits_.get()) + copy * pitch_, examiner_.call().args().logits, logits_bytes_);

  if (rows >= kColdFromRows && copies_ * pitch_ < cold_bytes)
    evict_ = [reader = Mover(gpu, 256, 4, false), scratch = gpu.allocate(cold_bytes), cold_bytes,
              stream = stream_.handle()] { reader.launch(scratch.get(), cold_bytes, scratch.get(), 0, stream); };
}

cuda::Owned Workbench::capture_each(const std::function<void(const void *)> &launch) const {
  return stream_.capture([&] {
    for (int i = 0; i < kLaunches; ++i)
      launch(static_cast<const char *>(logits_.get()) + i % copies_ * pitch_);
  });
}

cuda::Owned Workbench::capture(const RouterPlan &plan) const {
  RouteArgs args = examiner_.call().args();
  return capture_each([&](const void *logits) {
    args.logits = logits;
    plan.launch(args, stream_.handle());
  });
}

std::vector<std::vector<double>> Workbench::sample(std::span<const cuda::Owned> graphs, int rounds) const {
  // Untimed replays upload each graph, and put the host ahead so that its launch latency is not timed.
  for (const cuda::Owned &graph : graphs)
    stream_.replay(graph);
  stream_.replay(graphs.front());

  std::vector<std::pair<cuda::Owned, cuda::Owned>> spans;
  for (int round = 0; round < rounds; ++round) {
    for (const cuda::Owned &graph : graphs) {
      if (evict_)
        evict_();
      const cuda::Owned start = stream_.mark();
      stream_.replay(graph);
      spans.emplace_back(start, stream_.mark());
    }
  }
  stream_.synchronize();
  std::vector<std::vector<double>> samples(graphs.size());
  for (std::size_t i = 0; i < spans.size(); ++i)
    samples[i % graphs.size()].push_back(stream_.microseconds_between(spans[i].first, spans[i].second) / kLaunches);
  return samples;
}

double Workbench::time_floor() const {
  std::size_t written = 0;
  for (const auto &output : blank_outputs(spec_, examiner_.inputs()))
    written += output.second.bytes.size();
  const std::shared_ptr<void> output = gpu_.allocate(aligned(written));

  std::vector<double> times;
  for (const Mover &mover : floor_candidates(gpu_)) {
    const std::array graph = {capture_each(
        [&](const void *logits) { mover.launch(logits, logits_bytes_, output.get(), written, stream_.handle()); })};
    times.push_back(median(sample(graph, kReplays)[0]));
  }
  return std::ranges::min(times);
}

} // namespace moegen
