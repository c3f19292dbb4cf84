// Running out of memory.
#pragma once

#include <new>
#include <stdexcept>

#include "moegen/error.h"

namespace moegen {

inline constexpr const char *kOutOfHostMemory =
    "out of host memory. Free some, raise this process's limit, or use smaller inputs";

// It says nothing about the kernel or the file at hand, so code that skips a bad one must let this through.
class OutOfMemory : public Error {
public:
  using Error::Error;
};

// Runs `work`, and throws an Error if the host's memory runs out.
template <class Work> auto within_memory(const Work &work) {
  // Made beforehand, since a copy allocates nothing.
  static const OutOfMemory exhausted(ErrorKind::Unavailable, kOutOfHostMemory);
  try {
    return work();
  } catch (const std::bad_alloc &) {
    throw OutOfMemory(exhausted);
  } catch (const std::length_error &) {
    throw OutOfMemory(exhausted);
  }
}

} // namespace moegen
