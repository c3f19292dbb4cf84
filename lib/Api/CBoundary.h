// What every function of the C ABI needs.
#pragma once

#include <algorithm>
#include <cstring>
#include <exception>

#include "Kinds/Registry.h"
#include "Support/Errors.h"
#include "Support/Memory.h"
#include "moegen/c_api.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct moegen_spec {
  moegen::Spec spec;
  std::string json = moegen::to_text(moegen::spec_to_json(spec));
  std::string resolved_json = moegen::to_text(moegen::resolved_json(spec));
};

namespace moegen {

// Keeps the message for moegen_last_error().
moegen_status report_failure(ErrorKind kind, const char *message) noexcept;

// No exception crosses into C.
template <class Work> moegen_status guarded(const Work &work) noexcept {
  try {
    within_memory(work);
    return MOEGEN_OK;
  } catch (const Error &error) {
    return report_failure(error.kind(), error.what());
  } catch (const std::bad_alloc &) { // with no room even for an Error
    return report_failure(ErrorKind::Unavailable, kOutOfHostMemory);
  } catch (const std::exception &error) {
    return report_failure(ErrorKind::Internal, error.what());
  }
}

template <class T> T *required(T *pointer, const char *name) {
  if (pointer == nullptr)
    refuse(name, " is null");
  return pointer;
}

// The handle is null unless `make` succeeds.
template <class Handle, class Make> moegen_status create(Handle **handle, const char *name, const Make &make) {
  return guarded([&] {
    *required(handle, name) = nullptr;
    *handle = new Handle{make()};
  });
}

// A caller's struct, of an older or a newer release, as this one has it. Fields that the caller lacks are zero, and
// those that this release lacks must be.
template <class Struct> Struct read_struct(const Struct *given, const char *name) {
  constexpr std::size_t kLargest = 4096;
  const std::size_t size = required(given, name)->struct_size;
  if (size < 2 * sizeof(std::size_t) || size > kLargest)
    refuse(name, "->struct_size is ", size, "; set it to the size of the struct");
  const auto *bytes = reinterpret_cast<const char *>(given);
  const std::size_t known = std::min(size, sizeof(Struct));
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; }))
    refuse(name, " sets a field that libmoegen ", MOEGEN_VERSION, " does not have; upgrade the library");
  Struct copy = {};
  std::memcpy(&copy, given, known);
  return copy;
}

} // namespace moegen
