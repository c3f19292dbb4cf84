// Times kernels on a GPU: launches are chained in a CUDA graph, as an engine's are.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "Cuda/Stream.h"
#include "Tuning/Examiner.h"
#include "Tuning/Floor.h"
#include "Tuning/Scene.h"

namespace moegen {

// One spec in one scene. Launches rotate among copies of the largest input that are together
// well past the size of L2: of a model's weights always, and of other inputs from 4096 rows on.
class Workbench {
public:
  static constexpr int kLaunches = 100;
  static constexpr int kReplays = 7;

  Workbench(const Spec &spec, const Gpu &gpu, const Scene &scene);

  [[nodiscard]] std::optional<std::string> find_fault(const Plan &plan) { return examiner_.find_fault(plan); }

  [[nodiscard]] cuda::Owned capture(const Plan &plan) const;
  // Replays the graphs in turn, `rounds` times, and gives the microseconds that each one's launch adds to its producer.
  [[nodiscard]] std::vector<std::vector<double>> sample(std::span<const cuda::Owned> graphs, int rounds) const;

  // In microseconds a launch.
  [[nodiscard]] double time_floor() const;

private:
  [[nodiscard]] cuda::Owned capture_each(const std::function<void(const void *copy)> &launch) const;

  Spec spec_;
  const Gpu &gpu_;
  cuda::Stream stream_;
  Examiner examiner_;
  Argument rotated_;
  std::size_t rotated_bytes_;
  std::size_t pitch_;
  std::size_t copies_ = 1;
  std::shared_ptr<void> rotation_;
  std::function<void()> evict_;   // empties L2, where one replay does not
  std::function<void()> produce_; // if the scene has a producer
  double producer_microseconds_ = 0;
};

} // namespace moegen
