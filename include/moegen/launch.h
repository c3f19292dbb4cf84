// What all kinds of kernel have in common.
#ifndef MOEGEN_LAUNCH_H
#define MOEGEN_LAUNCH_H

#include <cstdint>
#include <optional>
#include <string>

namespace moegen {

// Integers on the device that are read in place, whichever width they have.
struct Indices {
  const void *data = nullptr;
  std::int64_t element_bytes = 0;

  Indices() = default;
  // NOLINTBEGIN(google-explicit-constructor): a pointer of either width can be assigned.
  Indices(const std::int32_t *values) : data(values), element_bytes(sizeof(*values)) {}
  Indices(const std::int64_t *values) : data(values), element_bytes(sizeof(*values)) {}
  // NOLINTEND(google-explicit-constructor)
};

struct PrepareOptions {
  std::optional<std::string> schedule = std::nullopt; // one schedule for every row count
};

class Prepared;

} // namespace moegen

#endif
