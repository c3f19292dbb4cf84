#include "Kernel/Spec.h"

#include "Kernel/SpecJson.h"

namespace moegen {

// Specs that differ only in these run the same code, but for when it starts.
double Definition::distance(const Spec &recorded) const {
  Json switches = Json::object();
  for (const Field &field : kind().fields)
    if (field.name == "pdl" || field.name == "constant_tables")
      switches[std::string(field.name)] = true;
  return with(switches) == recorded->with(switches) ? 0.1 : kTooFar;
}

std::vector<std::int64_t> typical_rows(const Spec &spec) {
  constexpr std::int64_t kMostElements = 1 << 28;
  const Signature signature = spec->signature();
  const Extent width = signature.lead().shape.back();
  std::vector<std::int64_t> rows;
  for (const Bucket &bucket : std::span(kBuckets).first(bucket_of(signature.most_rows()) + 1))
    if (bucket.typical_rows * width.at(1) <= kMostElements && bucket.typical_rows <= spec->most_timed_rows())
      rows.push_back(bucket.typical_rows);
  return rows;
}

} // namespace moegen
