#include "Tuning/Workbench.h"

#include <algorithm>

#include "Check/ArgumentTensors.h"
#include "Tuning/Contest.h"

namespace moegen {
namespace {

constexpr std::int64_t kColdFromRows = 4096;
constexpr std::size_t kTimesL2 = 4;
constexpr std::size_t kAlignment = 512;
// What a producer reads, and then writes: about a block for each multiprocessor.
constexpr std::size_t kProducerBytes = 1 << 20;
// Noise must not make a time negative.
constexpr double kLeastMicroseconds = 0.01;

std::size_t aligned(std::size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

Argument main_input(const Spec &spec) {
  const std::vector<Argument> arguments = spec->signature().listed();
  const auto cold = std::ranges::find_if(arguments, &Argument::is_cold);
  return cold != arguments.end() ? *cold : *std::ranges::find_if(arguments, &Argument::leads);
}

} // namespace

Workbench::Workbench(const Spec &spec, const Gpu &gpu, const Scene &scene)
    : spec_(spec), gpu_(gpu), stream_(gpu.context()), examiner_(spec, gpu, inputs_of(spec, scene)),
      rotated_(main_input(spec)), rotated_bytes_(examiner_.inputs().find(rotated_.name)->second.bytes.size()),
      pitch_(aligned(rotated_bytes_)) {
  const bool cold = scene.rows >= kColdFromRows || rotated_.is_cold;
  const std::size_t cold_bytes = kTimesL2 * gpu.context().l2_bytes();
  if (cold)
    copies_ = std::clamp<std::size_t>((cold_bytes + pitch_ - 1) / pitch_, 2, kLaunches);
  rotation_ = gpu.allocate(copies_ * pitch_);
  for (std::size_t copy = 0; copy < copies_; ++copy)
    gpu.copy(static_cast<char *>(rotation_.get()) + copy * pitch_, examiner_.call().frame()[rotated_.slot].pointer(),
             rotated_bytes_);

  if (cold && copies_ * pitch_ < cold_bytes)
    evict_ = [reader = Mover(gpu, 256, 4, false), scratch = gpu.allocate(cold_bytes), cold_bytes,
              stream = stream_.handle()] { reader.launch(scratch.get(), cold_bytes, scratch.get(), 0, stream); };

  if (scene.predecessor == Predecessor::Itself)
    return;
  produce_ = [producer = Mover(gpu, 256, 2, scene.predecessor == Predecessor::EarlyProducer),
              from = gpu.allocate(kProducerBytes), to = gpu.allocate(kProducerBytes), stream = stream_.handle()] {
    producer.launch(from.get(), kProducerBytes, to.get(), kProducerBytes, stream);
  };
  const std::array alone = {capture_each([](const void * /*copy*/) {})};
  producer_microseconds_ = median(sample(alone, kReplays)[0]);
}

cuda::Owned Workbench::capture_each(const std::function<void(const void *)> &launch) const {
  return stream_.capture([&] {
    for (int i = 0; i < kLaunches; ++i) {
      if (produce_)
        produce_();
      launch(static_cast<const char *>(rotation_.get()) + i % copies_ * pitch_);
    }
  });
}

cuda::Owned Workbench::capture(const Plan &plan) const {
  Frame frame = examiner_.call().frame();
  return capture_each([&](const void *copy) {
    frame[rotated_.slot].set(copy);
    plan.launch(frame, stream_.handle());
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
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const double each = stream_.microseconds_between(spans[i].first, spans[i].second) / kLaunches;
    samples[i % graphs.size()].push_back(std::max(each - producer_microseconds_, kLeastMicroseconds));
  }
  return samples;
}

double Workbench::time_floor() const {
  std::size_t written = 0;
  for (const auto &output : blank_outputs(spec_->signature(), examiner_.inputs()))
    written += output.second.bytes.size();
  const std::shared_ptr<void> output = gpu_.allocate(aligned(written));

  std::vector<double> times;
  for (const Mover &mover : floor_candidates(gpu_)) {
    const std::array graph = {capture_each(
        [&](const void *copy) { mover.launch(copy, rotated_bytes_, output.get(), written, stream_.handle()); })};
    times.push_back(median(sample(graph, kReplays)[0]));
  }
  return std::ranges::min(times);
}

} // namespace moegen
