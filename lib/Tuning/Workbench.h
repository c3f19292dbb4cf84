// Times routers on a GPU: launches are chained in a CUDA graph, as an engine's are.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "Cuda/Stream.h"
#include "Tuning/DeviceCall.h"
#include "Tuning/Floor.h"

namespace moegen {

double median(std::vector<double> values);

// One spec and row count, with ordinary inputs. From 4096 rows on, launches rotate among copies of the logits that
// are together well past the size of L2.
class Workbench {
public:
  static constexpr int kLaunches = 100;
  static constexpr int kReplays = 7;

  Workbench(const RouterSpec &spec, const Gpu &gpu, std::int64_t rows);

  // Runs the router on outputs of its own, and says what is wrong with them, if anything.
  [[nodiscard]] std::optional<std::string> find_fault(const RouterPlan &plan);

  [[nodiscard]] cuda::Owned capture(const RouterPlan &plan) const;
  // Replays the graphs in turn, `rounds` times, and gives each one's microseconds a launch.
  [[nodiscard]] std::vector<std::vector<double>> sample(std::span<const cuda::Owned> graphs, int rounds) const;

  // Medians, in microseconds a launch.
  [[nodiscard]] double time(const RouterPlan &plan) const;
  [[nodiscard]] double time_floor() const;

private:
  [[nodiscard]] cuda::Owned capture_each(const std::function<void(const void *logits)> &launch) const;

  const RouterSpec &spec_;
  const Gpu &gpu_;
  cuda::Stream stream_;
  Tensors inputs_;
  DeviceCall call_;
  std::optional<Tensors> right_outputs_;
  std::size_t pitch_;
  std::size_t copies_ = 1;
  std::shared_ptr<void> logits_;
  std::function<void()> evict_; // empties L2, where one replay does not
};

} // namespace moegen
