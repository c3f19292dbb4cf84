#pragma once

#include <cstdint>

#include "Support/Text.h"
#include "moegen/error.h"

namespace moegen {

template <class... Parts> [[noreturn]] void fail(ErrorKind kind, const Parts &...parts) {
  throw Error(kind, cat(parts...));
}

template <class... Parts> [[noreturn]] void refuse(const Parts &...parts) { fail(ErrorKind::InvalidInput, parts...); }

inline void check_range(std::string_view name, std::int64_t value, std::int64_t lowest, std::int64_t highest) {
  if (value < lowest || value > highest)
    refuse(name, " must be from ", lowest, " to ", highest, ", not ", value);
}

// Runs `work`, and says where any bad input that it reports came from.
template <class Work> auto blaming(std::string_view source, const Work &work) {
  try {
    return work();
  } catch (const Error &error) {
    if (error.kind() != ErrorKind::InvalidInput)
      throw;
    refuse(source, ": ", error.what());
  }
}

} // namespace moegen
