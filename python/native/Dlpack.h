// The part of DLPack 1's binary interface that moe-gen uses. Declaring it here keeps torch out of the build.
#pragma once

#include <cstdint>

namespace moegen::python::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;
inline constexpr std::int32_t kCpu = 1;
inline constexpr std::int32_t kCuda = 2;

enum class Code : std::uint8_t { Int = 0, Unsigned = 1, Float = 2, Bfloat = 4, Bool = 6, Float8E4M3 = 10 };

struct Device {
  std::int32_t type;
  std::int32_t index;

  bool operator==(const Device &) const = default;
};

struct Type {
  Code code;
  std::uint8_t bits;
  std::uint16_t lanes = 1;

  bool operator==(const Type &) const = default;
};

struct Tensor {
  void *data;
  Device device;
  std::int32_t rank;
  Type type;
  const std::int64_t *shape;
  const std::int64_t *strides; // in elements
  std::uint64_t byte_offset;
};

// The table that a framework offers as `__dlpack_c_exchange_api__`. Its functions give 0, or set a Python error.
struct Exchange {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void *earlier_version;
  const void *allocate;
  const void *export_owned;
  const void *import_owned;
  int (*view)(void *object, Tensor *tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_index, void **stream);
};

} // namespace moegen::python::dlpack
