#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>

namespace moegen::test {

// Only the pages that are touched take memory.
inline std::shared_ptr<void> reserve(std::size_t bytes) {
  void *memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    throw std::bad_alloc();
  return {memory, [bytes](void *start) { ::munmap(start, bytes); }};
}

} // namespace moegen::test
