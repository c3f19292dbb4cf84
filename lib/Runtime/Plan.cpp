#include "Runtime/Plan.h"

#include <algorithm>

#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr std::size_t kMostParameters = 48;

} // namespace

Step::Step(const Kernel &kernel, std::shared_ptr<const LoadedKernel> loaded, std::span<const Argument> arguments)
    : kernel_(std::move(loaded)), rows_per_block_(kernel.rows_per_block) {
  for (const std::string &name : kernel.parameters) {
    const auto argument = std::ranges::find(arguments, name, &Argument::name);
    if (argument == arguments.end() || offsets_.size() == kMostParameters)
      fail(ErrorKind::Internal, "kernel ", kernel.name, " takes ", name, ", which a launch cannot give");
    offsets_.push_back(argument->offset);
  }
}

void Step::launch(std::int64_t rows, void *bound_arguments, void *stream) const {
  std::array<void *, kMostParameters> parameters{};
  for (std::size_t i = 0; i < offsets_.size(); ++i)
    parameters[i] = static_cast<char *>(bound_arguments) + offsets_[i];
  if (rows > 0)
    kernel_->launch(blocks_for(rows, rows_per_block_), parameters.data(), stream);
}

std::size_t Plan::workspace_bytes(std::int64_t max_rows) const {
  std::size_t most = 0;
  for (std::size_t bucket = 0; bucket <= bucket_of(max_rows); ++bucket) {
    const std::size_t rows = std::min(max_rows, kBuckets[bucket].most_rows);
    most = std::max(most, sequences_[bucket].workspace_bytes + rows * sequences_[bucket].workspace_bytes_per_row);
  }
  return most;
}

void Plan::launch(std::int64_t rows, void *bound_arguments, void *stream) const {
  for (const Step &step : sequences_[bucket_of(rows)].steps)
    step.launch(rows, bound_arguments, stream);
}

} // namespace moegen
