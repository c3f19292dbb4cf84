// The part of the CUDA driver API that moe-gen uses, loaded at run time. Declaring it here keeps the toolkit out of
// the build.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace moegen::cuda {

using Status = int;
using Handle = void *; // a context, module, function, stream, event or graph
using DevicePointer = void *;

inline constexpr int kAttributeMultiprocessors = 16;
inline constexpr int kAttributeL2Bytes = 38;
inline constexpr int kAttributeMajor = 75;
inline constexpr int kAttributeMinor = 76;
inline constexpr int kAttributeMultiprocessorSharedBytes = 81;
inline constexpr int kAttributeReservedSharedBytes = 111;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr int kCaptureThreadLocal = 1;
inline constexpr int kCaptureRelaxed = 2;
inline constexpr int kCaptureActive = 1;
inline constexpr unsigned kUserObjectNoDestructorSync = 1;
inline constexpr unsigned kUserObjectMove = 1;
inline constexpr int kFunctionSharedBytes = 1;
inline constexpr int kFunctionMostDynamicSharedBytes = 8;
inline constexpr int kLaunchClusterDimension = 4;
inline constexpr int kLaunchProgrammaticSerialization = 6;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute *attributes;
  unsigned attribute_count;
};

struct Driver {
  Status (*error_name)(Status, const char **);
  Status (*error_text)(Status, const char **);
  Status (*init)(unsigned);
  Status (*version)(int *);
  Status (*device_count)(int *);
  Status (*device_get)(int *, int);
  Status (*device_name)(char *, int, int);
  Status (*device_attribute)(int *, int, int);
  Status (*retain_primary_context)(Handle *, int);
  Status (*current_context)(Handle *);
  Status (*push_context)(Handle);
  Status (*pop_context)(Handle *);
  Status (*synchronize_context)();
  Status (*load_module)(Handle *, const void *);
  Status (*unload_module)(Handle);
  Status (*module_function)(Handle *, Handle, const char *);
  Status (*function_attribute)(int *, int, Handle);
  Status (*set_function_attribute)(Handle, int, int);
  Status (*launch)(const LaunchConfig *, Handle, void **, void **);
  Status (*allocate)(DevicePointer *, std::size_t);
  Status (*free)(DevicePointer);
  Status (*copy)(void *, const void *, std::size_t);
  Status (*create_stream)(Handle *, unsigned);
  Status (*destroy_stream)(Handle);
  Status (*synchronize_stream)(Handle);
  Status (*stream_context)(Handle, Handle *);
  Status (*begin_capture)(Handle, int);
  Status (*end_capture)(Handle, Handle *);
  Status (*capture_info)(Handle, int *, std::uint64_t *, Handle *, const Handle **, std::size_t *);
  Status (*exchange_capture_mode)(int *);
  Status (*create_user_object)(Handle *, void *, void (*)(void *), unsigned, unsigned);
  Status (*retain_user_object)(Handle, Handle, unsigned, unsigned);
  Status (*destroy_graph)(Handle);
  Status (*instantiate_graph)(Handle *, Handle, unsigned long long);
  Status (*destroy_graph_instance)(Handle);
  Status (*launch_graph)(Handle, Handle);
  Status (*create_event)(Handle *, unsigned);
  Status (*destroy_event)(Handle);
  Status (*record_event)(Handle, Handle);
  Status (*elapsed_milliseconds)(float *, Handle, Handle);
};

// Loads the driver and initialises CUDA on first use. Throws, saying what to do, if there is no driver or no GPU.
const Driver &driver();

// The newest CUDA that the driver supports, as 1000 * major + 10 * minor.
int driver_version();

// Throws unless `status` is success. `doing` completes "cannot ...".
void check(Status status, const char *doing);

} // namespace moegen::cuda
