// What tests set and see in the stand-ins for libcuda and libnvrtc. They keep the real ones' rules on contexts and
// versions, and run no kernel.
#pragma once

#include <atomic>
#include <string>

#pragma GCC visibility push(default)
namespace moegen::stand_in {

// Devices 0 and 1 are sm_90. These are the others.
inline constexpr int kSm86Device = 2;
inline constexpr int kSm75Device = 3;

// Of every device. Each block takes some of its multiprocessor's shared memory for the system.
inline constexpr int kMultiprocessors = 16;
inline constexpr int kSharedBytes = 228 << 10;
inline constexpr int kReservedSharedBytes = 1 << 10;

// Relaxed, so that counting does not order threads and hide their races.
class Count {
public:
  void add(long amount) { value_.fetch_add(amount, std::memory_order_relaxed); }
  [[nodiscard]] long get() const { return value_.load(std::memory_order_relaxed); }

private:
  std::atomic<long> value_ = 0;
};

struct DriverState {
  int version;           // STAND_IN_DRIVER_VERSION, or 13000
  bool is_full = false;  // no module or allocation fits
  Count loads = {};      // of modules
  Count objects = {};    // modules, streams and allocations that are alive
  Count slow_calls = {}; // those that load, allocate, copy or synchronise
};
DriverState &driver();

struct Launched {
  long count = 0;
  int device = -1;
  bool pdl = false;
  const std::string *image = nullptr; // of its module
  int shared_bytes = 0;
  int cluster_blocks = 1;
  unsigned blocks = 0;
};
// This thread's launches, and the last of them.
const Launched &launched();

Count &compiles();

} // namespace moegen::stand_in
#pragma GCC visibility pop
