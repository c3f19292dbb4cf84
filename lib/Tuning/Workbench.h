// Times routers on a GPU: launches are chained in a CUDA graph, as an engine's are.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "Cuda/Stream.h"
#include "Tuning/Examiner.h"
#include "Tuning/Floor.h"

namespace moegen {

// One spec and row count, with ordinary inputs. From 4096 rows on, launches rotate among copies of the logits that
// are together well past the size of L2.
class Workbench {
public:
  static constexpr int kLaunches = 100;
  static constexpr int kReplays = 7;

  Workbench(const RouterSpec &spec, const Gpu &gpu, std::int64_t rows);

  [[nodiscard]] std::optional<std::string> find_fault(const RouterPlan &plan) { return examiner_.find_fault(plan); }

  [[nodiscard]] cuda::Owned capture(const RouterPlan &plan) const;
  // Replays the graphs in turn, `rounds` times, and gives each one's microseconds a launch.
  [[nodiscard]] std::vector<std::vector<double>> sample(std::span<const cuda::Owned> graphs, int rounds) const;

  // In microseconds a launch.
  [[nodiscard]] double time_floor() const;

private:
  [[nodiscard]] cuda::Owned capture_each(const std::function<void(const void *logits)> &launch) const;

  const RouterSpec &spec_;
  const Gpu &gpu_;
  cuda::Stream stream_;
  Examiner examiner_;
  std::size_t logits_bytes_;
  std::size_t pitch_;
  std::size_t copies_ = 1;
  std::shared_ptr<void> logits_;
  std::function<void()> evict_; // empties L2, where one replay does not
};

} // namespace moegen
