#include "Support/Parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <sched.h>
#include <system_error>
#include <thread>
#include <vector>

namespace moegen {
namespace {

std::size_t usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

} // namespace

void parallel_for(std::size_t count, const std::function<void(std::size_t)> &work) {
  std::atomic<std::size_t> next = 0;
  std::once_flag failed;
  std::exception_ptr failure;
  const auto drain = [&] {
    try {
      for (std::size_t index = next++; index < count; index = next++)
        work(index);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };

  std::vector<std::jthread> helpers;
  for (std::size_t i = 1; i < std::min(count, usable_cores()); ++i) {
    try {
      helpers.emplace_back(drain);
    } catch (const std::system_error &) {
      break; // at the limit on threads, those that started do the work
    }
  }
  drain();
  helpers.clear();
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace moegen
