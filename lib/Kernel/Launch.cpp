#include "Kernel/Launch.h"

#include <utility>

#include "Support/Errors.h"

namespace moegen {

std::vector<Launch> launches_of(const Spec &spec, const Schedule &schedule, std::int64_t rows, const Target &target) {
  std::vector<Launch> launches = spec->launches(schedule, rows, target);
  for (Launch &launch : launches) {
    if (launch.shared_bytes > target.most_shared_bytes() || (launch.cluster_blocks > 1 && !target.has_clusters()))
      fail(ErrorKind::Internal, launch.name, " cannot run on ", target.arch.name(),
           ", yet its schedule is legal there");
    launch.target = target;
  }
  return launches;
}

std::vector<RowSpan> spans_of(const Spec &spec, const Schedule &schedule, std::size_t bucket) {
  const std::int64_t last = std::min(kBuckets[bucket].most_rows, spec->signature().most_rows());
  std::set<std::int64_t> rows = spec->switching_rows(schedule);
  rows.insert({0, last});
  std::vector<RowSpan> spans;
  std::int64_t fewest = bucket == 0 ? 0 : fewest_rows(bucket);
  for (const std::int64_t most : rows)
    if (most >= fewest && most <= last)
      spans.push_back({std::exchange(fewest, most + 1), most});
  return spans;
}

} // namespace moegen
