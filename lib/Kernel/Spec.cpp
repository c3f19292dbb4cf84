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
  std::vector<std::int64_t> rows(bucket_of(spec->signature().most_rows()) + 1);
  for (std::size_t bucket = 0; bucket < rows.size(); ++bucket)
    rows[bucket] = kBuckets[bucket].typical_rows;
  return rows;
}

} // namespace moegen
