// The time and host memory that it takes to prepare DeepSeek-V3's router, cold and from the cache.
//   moegen-bench-prepare [SCHEDULE...]
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#include "moegen/moegen.h"

namespace {

constexpr int kRounds = 3;

using Schedule = std::optional<std::string>; // nothing stands for the whole router

struct Measurement {
  double milliseconds = 0;
  double peak_megabytes = 0;
  double megabytes_over_context = 0;
  bool loaded_nvrtc = false;
};

// The first line of a file that holds `part`.
std::optional<std::string> find_line(const char *path, const char *part) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);)
    if (line.find(part) != std::string::npos)
      return line;
  return std::nullopt;
}

double status_megabytes(const char *field) {
  const std::string line = find_line("/proc/self/status", field).value_or("");
  return std::stod(line.substr(line.find(':') + 1)) * 1024 / 1e6;
}

// An engine has its context before it prepares a router.
void create_context() {
  void *driver = ::dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr)
    throw std::runtime_error("this benchmark needs a GPU, and no NVIDIA driver was found");
  const auto init = reinterpret_cast<int (*)(unsigned)>(::dlsym(driver, "cuInit"));
  const auto retain = reinterpret_cast<int (*)(void **, int)>(::dlsym(driver, "cuDevicePrimaryCtxRetain"));
  void *context = nullptr;
  if (init(0) != 0 || retain(&context, 0) != 0)
    throw std::runtime_error("this benchmark needs a GPU, and device 0 cannot be used");
}

Measurement measure(const Schedule &schedule) {
  create_context();
  const double context_megabytes = status_megabytes("VmRSS");
  const auto start = std::chrono::steady_clock::now();
  const moegen::Router router(moegen::RouterSpec::from_model("deepseek-v3"), 0, {.schedule = schedule});
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  const double peak = status_megabytes("VmHWM");
  return {elapsed.count(), peak, peak - context_megabytes, find_line("/proc/self/maps", "libnvrtc").has_value()};
}

// This process never touches CUDA or the library, so each child starts with nothing loaded. Nothing if it fails.
std::optional<Measurement> measure_in_child(const Schedule &schedule) {
  std::array<int, 2> ends = {};
  if (::pipe(ends.data()) != 0)
    throw std::runtime_error("cannot make a pipe");
  Measurement result;
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      result = measure(schedule);
      ::_exit(::write(ends[1], &result, sizeof(result)) == sizeof(result) ? 0 : 1);
    } catch (const std::exception &error) {
      std::fprintf(stderr, "%s\n", error.what());
      ::_exit(1);
    }
  }
  ::close(ends[1]);
  const bool complete = ::read(ends[0], &result, sizeof(result)) == sizeof(result);
  ::close(ends[0]);
  ::waitpid(child, nullptr, 0);
  return complete ? std::optional(result) : std::nullopt;
}

void print_row(const Schedule &schedule, const char *cache, std::vector<Measurement> rounds) {
  std::ranges::sort(rounds, {}, &Measurement::milliseconds);
  const Measurement largest = std::ranges::max(rounds, {}, &Measurement::peak_megabytes);
  std::printf("%-34s %-7s %9.1f %9.1f %6s %8.0f %13.0f\n", schedule.value_or("whole router").c_str(), cache,
              rounds[rounds.size() / 2].milliseconds, rounds.back().milliseconds,
              std::ranges::any_of(rounds, &Measurement::loaded_nvrtc) ? "yes" : "no", largest.peak_megabytes,
              largest.megabytes_over_context);
  std::fflush(stdout);
}

bool report(const Schedule &schedule) {
  std::vector<Measurement> cold;
  std::vector<Measurement> cached;
  for (int round = 0; round < kRounds; ++round) {
    std::string cache = std::filesystem::temp_directory_path() / "moegen-bench-XXXXXX";
    if (::mkdtemp(cache.data()) == nullptr)
      throw std::runtime_error("cannot make the folder " + cache);
    ::setenv("MOEGEN_CACHE_DIR", cache.c_str(), 1);
    const auto first = measure_in_child(schedule);
    const auto second = first ? measure_in_child(schedule) : std::nullopt;
    std::filesystem::remove_all(cache);
    if (!first || !second)
      return false;
    cold.push_back(*first);
    cached.push_back(*second);
  }
  print_row(schedule, "cold", cold);
  print_row(schedule, "cached", cached);
  return true;
}

} // namespace

int main(int argc, char **argv) try {
  std::vector<Schedule> schedules(argv + 1, argv + argc);
  if (schedules.empty())
    schedules = {"warp-rows4-vec4", "lanes8-rows16-vec4-filter32"};
  schedules.emplace_back();

  std::printf("Preparing DeepSeek-V3, in %d new processes a line\n%-34s %-7s %9s %9s %6s %8s %13s\n", kRounds,
              "kernels", "cache", "median ms", "worst ms", "NVRTC", "peak MB", "over context");
  std::fflush(stdout);
  return std::ranges::all_of(schedules, report) ? 0 : 1;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
