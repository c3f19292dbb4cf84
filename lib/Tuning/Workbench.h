// Times kernels on a GPU: launches are chained in a CUDA graph, as an engine's are.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "Cuda/Stream.h"
#include "Tuning/Examiner.h"
#include "Tuning/Floor.h"

namespace moegen {

// One spec and row count, with ordinary inputs. Launches rotate among copies of the largest input that are together
// well past the size of L2: of a model's weights always, and of other inputs from 4096 rows on.
class Workbench {
public:
  static constexpr int kLaunches = 100;
  static constexpr int kReplays = 7;

  Workbench(const Spec &spec, const Gpu &gpu, std::int64_t rows);

  [[nodiscard]] std::optional<std::string> find_fault(const Plan &plan) { return examiner_.find_fault(plan); }

  [[nodiscard]] cuda::Owned capture(const Plan &plan) const;
  // Replays the graphs in turn, `rounds` times, and gives each one's microseconds a launch.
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
  std::function<void()> evict_; // empties L2, where one replay does not
};

} // namespace moegen
