// A stand-in for libcuda.so.1.
#include "Cuda/Driver.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "StandIn.h"

namespace moegen::stand_in {
namespace {

enum Result : std::uint16_t {
  Success = 0,
  BadValue = 1,
  OutOfMemory = 2,
  BadImage = 200,
  BadContext = 201,
  BadHandle = 400,
  NotSupported = 801
};

// A device's primary context is its place here.
std::array<int, 4> archs = {90, 90, 86, 75};

thread_local std::vector<int *> contexts;
thread_local Launched last_launch;

int *current() { return contexts.empty() ? nullptr : contexts.back(); }

// A module, which is also its one function, or a stream.
struct Object {
  int *context;
  std::string image;
  int most_shared_bytes = 48 << 10;
};

int create(Object **object, const char *image) {
  if (current() == nullptr)
    return BadContext;
  *object = new Object{current(), image};
  driver().objects.add(1);
  return Success;
}

int destroy(Object *object) {
  delete object;
  driver().objects.add(-1);
  return Success;
}

int slow_call() {
  driver().slow_calls.add(1);
  return current() == nullptr ? BadContext : Success;
}

template <class T> int give(T *place, T value) {
  *place = value;
  return Success;
}

} // namespace

DriverState &driver() {
  static DriverState state = [] {
    const char *version = std::getenv("STAND_IN_DRIVER_VERSION");
    return DriverState{version == nullptr ? 13000 : std::stoi(version)};
  }();
  return state;
}

const Launched &launched() { return last_launch; }

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): the names are NVIDIA's.
#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) {
  if (std::getenv("STAND_IN_REPORT_INIT") != nullptr)
    std::fputs("cuInit was called\n", stderr);
  return Success;
}

int cuGetErrorName(int /*status*/, const char ** /*name*/) { return NotSupported; }
int cuGetErrorString(int /*status*/, const char ** /*text*/) { return NotSupported; }
int cuDriverGetVersion(int *version) { return give(version, driver().version); }
int cuDeviceGetCount(int *count) { return give<int>(count, archs.size()); }
int cuDeviceGet(int *device, int ordinal) { return give(device, ordinal); }

int cuDeviceGetName(char *name, int size, int /*device*/) {
  std::snprintf(name, size, "Stand-in GPU");
  return Success;
}

int cuDeviceGetAttribute(int *value, int which, int device) {
  if (which == cuda::kAttributeMajor || which == cuda::kAttributeMinor)
    return give(value, which == cuda::kAttributeMajor ? archs.at(device) / 10 : archs.at(device) % 10);
  if (which == cuda::kAttributeMultiprocessorSharedBytes || which == cuda::kAttributeReservedSharedBytes)
    return give(value, which == cuda::kAttributeReservedSharedBytes ? kReservedSharedBytes : kSharedBytes);
  return give(value, which == cuda::kAttributeL2Bytes ? 1 << 20 : kMultiprocessors);
}

int cuDevicePrimaryCtxRetain(int **context, int device) { return give(context, &archs.at(device)); }
int cuCtxGetCurrent(int **context) { return give(context, current()); }
int cuCtxSynchronize() { return slow_call(); }

int cuCtxPushCurrent_v2(int *context) {
  contexts.push_back(context);
  return Success;
}

int cuCtxPopCurrent_v2(int **context) {
  *context = current();
  if (contexts.empty())
    return BadContext;
  contexts.pop_back();
  return Success;
}

// It takes a real cubin, or the stand-in NVRTC's if that is for this device.
int cuModuleLoadData(Object **module, const char *image) {
  if (const int status = slow_call())
    return status;
  if (driver().is_full)
    return OutOfMemory;
  const std::string_view text = image;
  const int arch = text.starts_with("cubin sm_") ? std::stoi(image + std::strlen("cubin sm_")) : 0;
  if (!text.starts_with("\177ELF") && (arch / 10 != *current() / 10 || arch > *current()))
    return BadImage;
  driver().loads.add(1);
  return create(module, image);
}

int cuModuleUnload(Object *module) { return destroy(module); }
int cuModuleGetFunction(Object **function, Object *module, const char * /*name*/) { return give(function, module); }

int cuFuncGetAttribute(int *value, int /*which*/, Object * /*function*/) { return give(value, 0); }
int cuFuncSetAttribute(Object *function, int which, int value) {
  return which == cuda::kFunctionMostDynamicSharedBytes ? give(&function->most_shared_bytes, value) : NotSupported;
}

int cuLaunchKernelEx(const cuda::LaunchConfig *config, const Object *function, void ** /*values*/, void ** /*extra*/) {
  const auto *stream = static_cast<const Object *>(config->stream);
  if (function->context != current() || (stream != nullptr && stream->context != current()))
    return BadHandle;
  if (std::cmp_greater(config->shared_bytes, function->most_shared_bytes))
    return BadValue;
  last_launch = {.count = last_launch.count + 1,
                 .device = static_cast<int>(current() - archs.data()),
                 .image = &function->image,
                 .shared_bytes = static_cast<int>(config->shared_bytes),
                 .blocks = config->grid[0]};
  for (const auto &[id, value] : std::span(config->attributes, config->attribute_count)) {
    if (id == cuda::kLaunchProgrammaticSerialization)
      last_launch.pdl = value[0] != 0;
    if (id == cuda::kLaunchClusterDimension)
      last_launch.cluster_blocks = value[0] * value[1] * value[2];
  }
  return Success;
}

int cuMemAlloc_v2(void **memory, std::size_t bytes) {
  if (driver().is_full)
    return OutOfMemory;
  driver().objects.add(1);
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  return slow_call();
}

int cuMemFree_v2(void *memory) {
  driver().objects.add(-1);
  std::free(memory);
  return slow_call();
}

int cuMemcpy(void *target, const void *source, std::size_t bytes) {
  std::memcpy(target, source, bytes);
  return slow_call();
}

int cuStreamCreate(Object **stream, unsigned /*flags*/) { return create(stream, ""); }
int cuStreamDestroy_v2(Object *stream) { return destroy(stream); }
int cuStreamSynchronize(Object * /*stream*/) { return slow_call(); }
int cuStreamGetCtx(Object *stream, int **context) { return give(context, stream->context); }

// Graphs and events are tested on a GPU.
int cuStreamBeginCapture_v2() { return NotSupported; }
int cuStreamEndCapture() { return NotSupported; }
int cuStreamGetCaptureInfo_v2() { return NotSupported; }
int cuThreadExchangeStreamCaptureMode() { return NotSupported; }
int cuUserObjectCreate() { return NotSupported; }
int cuGraphRetainUserObject() { return NotSupported; }
int cuGraphDestroy() { return NotSupported; }
int cuGraphInstantiateWithFlags() { return NotSupported; }
int cuGraphExecDestroy() { return NotSupported; }
int cuGraphLaunch() { return NotSupported; }
int cuEventCreate() { return NotSupported; }
int cuEventDestroy_v2() { return NotSupported; }
int cuEventRecord() { return NotSupported; }
int cuEventElapsedTime() { return NotSupported; }

} // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

} // namespace moegen::stand_in
