// The counts of steps that make each replay of a graph route afresh.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "Runtime/Device.h"

namespace moegen {

// The kernel of Offsets::advance().
Kernel advance_kernel();

// A seed and an offset for each layer, on a device.
class Offsets {
public:
  struct Pair {
    std::int64_t seed, offset;
  };

  Offsets(std::shared_ptr<const Device> device, const std::vector<Pair> &pairs);

  [[nodiscard]] Pair *of(int layer) const { return pairs_.get() + layer; }
  [[nodiscard]] std::vector<Pair> read() const;
  void write(const std::vector<Pair> &pairs) const;
  void advance(void *stream) const;

private:
  int layers_;
  std::shared_ptr<const Device> device_;
  std::shared_ptr<const LoadedKernel> advance_;
  std::shared_ptr<Pair> pairs_;
};

} // namespace moegen
