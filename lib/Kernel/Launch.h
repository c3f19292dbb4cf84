// Which kernels a spec runs under a schedule, and on how many blocks.
#pragma once

#include "Kernel/Spec.h"

namespace moegen {

// One kernel. It holds no more of the spec and schedule than it needs, so that equal kernels are compiled once.
struct Launch {
  Spec spec;
  Schedule schedule;
  std::string_view task; // which of its kind's kernels it is
  std::string name;      // unless the user gives one
  std::string purpose;   // for its opening comment
  int threads = 0;
  Extent blocks = 1;                  // in any of the signature's sizes
  std::int64_t most_rows = kMostRows; // if that is fewer than the spec takes
  int shared_bytes = 0;               // dynamic
  int cluster_blocks = 1;             // which divides `blocks`
  bool spreads = false;               // as Cuda/Spreading.h says, which may add idle blocks
  Target target = {};                 // launches_of() sets it

  bool operator==(const Launch &) const = default;
};

// In the order in which they run. `schedule` must be legal for `spec`.
std::vector<Launch> launches_of(const Spec &spec, const Schedule &schedule, std::int64_t rows,
                                const Target &target = {});
// The row counts of a bucket over which launches_of() gives the same, in ascending order. The first bucket's include 0.
std::vector<RowSpan> spans_of(const Spec &spec, const Schedule &schedule, std::size_t bucket);

} // namespace moegen
