// A prepared operation: for each bucket of row counts, the kernels to launch in turn.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "Runtime/Device.h"
#include "Spec/Arguments.h"
#include "Spec/Buckets.h"

namespace moegen {

class Step {
public:
  // `arguments` say where each of the kernel's parameters lies in the struct that a launch is given.
  Step(const Kernel &kernel, std::shared_ptr<const LoadedKernel> loaded, std::span<const Argument> arguments);

  void launch(std::int64_t rows, void *bound_arguments, void *stream) const;

private:
  std::shared_ptr<const LoadedKernel> kernel_;
  int rows_per_block_;
  std::vector<std::size_t> offsets_;
};

struct Sequence {
  std::vector<Step> steps;
  std::size_t workspace_bytes = 0; // and as much again as the next for each row
  std::size_t workspace_bytes_per_row = 0;
};

class Plan {
public:
  explicit Plan(PerBucket<Sequence> sequences) : sequences_(std::move(sequences)) {}

  // Enough for any launch of up to `max_rows` rows.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_rows) const;
  void launch(std::int64_t rows, void *bound_arguments, void *stream) const;

private:
  PerBucket<Sequence> sequences_;
};

} // namespace moegen
