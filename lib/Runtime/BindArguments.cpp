#include "Runtime/BindArguments.h"

#include <cmath>
#include <cstring>

#include "Spec/Buckets.h"
#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

// With this, no tensor's extent in bytes overflows.
constexpr std::int64_t kMostElements = std::int64_t{1} << 56;

// `count` runs of `length` bytes, `pitch` apart.
struct Footprint {
  std::uintptr_t start = 0;
  std::uintptr_t length = 0;
  std::uintptr_t pitch = 0;
  std::uintptr_t count = 1;

  [[nodiscard]] bool meets(const Footprint &packed) const {
    // Only the first run that ends after `packed` starts can begin before it ends.
    const std::uintptr_t run = packed.start < start + length ? 0 : (packed.start - start - length) / pitch + 1;
    return run < count && start + run * pitch < packed.start + packed.length;
  }
};

Indices pointer_of(const Argument &argument, const BoundArgs &bound) {
  Indices pointer;
  pointer.element_bytes = size_of(argument.dtype);
  std::memcpy(static_cast<void *>(&pointer), reinterpret_cast<const char *>(&bound) + argument.offset,
              argument.role == Role::Indices ? sizeof(Indices) : sizeof(void *));
  return pointer;
}

Footprint footprint_of(const RouterSpec &spec, const Argument &argument, const BoundArgs &bound) {
  const Indices pointer = pointer_of(argument, bound);
  const auto start = reinterpret_cast<std::uintptr_t>(pointer.data);
  const std::uintptr_t width = pointer.element_bytes;
  const std::uintptr_t rows = bound.given.rows;
  if (argument.shape == Shape::RowsByStride)
    return {start, spec.experts * width, bound.given.row_stride * width, rows};
  const Extents size = extents(argument.shape, spec, bound.given);
  const std::uintptr_t bytes = size.outer * size.inner.value_or(1) * width;
  return {start, bytes, bytes};
}

void check_pointer(const RouterSpec &spec, const Argument &argument, const BoundArgs &bound) {
  const Indices pointer = pointer_of(argument, bound);
  if (pointer.data == nullptr && argument.role != Role::OptionalInput)
    refuse(argument.name, " is null; this spec needs it as ", describe(argument, spec));
  if (argument.role == Role::Indices && pointer.element_bytes != 4 && pointer.element_bytes != 8)
    refuse(argument.name, ".element_bytes must be 4 or 8, not ", pointer.element_bytes);
  if (reinterpret_cast<std::uintptr_t>(pointer.data) % pointer.element_bytes != 0)
    refuse(argument.name, " is not aligned to its elements of ", pointer.element_bytes, " bytes");
}

void check_overlap(const RouterSpec &spec, std::span<const Argument> arguments, const BoundArgs &bound) {
  for (const Argument &output : arguments) {
    if (!output.is_written())
      continue;
    const Footprint written = footprint_of(spec, output, bound);
    for (const Argument &other : arguments)
      if (&other != &output && other.role != Role::Scalar && footprint_of(spec, other, bound).meets(written))
        refuse("the output ", output.name, " overlaps ", other.name);
  }
}

void check_sizes(const RouterSpec &spec, const RouteArgs &given) {
  const auto check = [](bool used, const char *name, std::int64_t size) {
    if (used && (size < 1 || size > kMostRows))
      refuse(name, " must be from 1 to ", kMostRows, ", not ", size);
  };
  if (given.row_stride < spec.experts || given.row_stride > kMostElements / given.rows)
    refuse("row_stride must be at least experts (", spec.experts, ") and fit in memory, and is ", given.row_stride);
  check(spec.select == Select::Table, "table_rows", given.table_rows);
  check(spec.remap == Remap::Replicas, "replica_width", given.replica_width);
  check(spec.count_load, "load_size", given.load_size);
  if (spec.count_load && spec.remap == Remap::None && given.load_size < spec.experts)
    refuse("load_size must be at least experts (", spec.experts, "), not ", given.load_size);
}

} // namespace

void check_rows(std::int64_t rows) {
  if (rows < 0 || rows > kMostRows)
    refuse("rows must be from 0 to ", kMostRows, ", not ", rows);
}

BoundArgs bind_arguments(const RouterSpec &spec, std::span<const Argument> arguments, const RouteArgs &given) {
  BoundArgs bound = {given, given.scale.value_or(static_cast<float>(spec.scale)),
                     given.shared_weight.value_or(static_cast<float>(spec.shared_weight))};
  check_rows(given.rows);
  if (given.rows == 0)
    return bound;
  if (given.row_stride == 0)
    bound.given.row_stride = spec.experts;
  if (given.load_size == 0 && spec.remap == Remap::None)
    bound.given.load_size = spec.experts;
  check_sizes(spec, bound.given);
  if (!std::isfinite(bound.scale))
    refuse("scale must be finite, not ", bound.scale);
  if (!std::isfinite(bound.shared_weight))
    refuse("shared_weight must be finite, not ", bound.shared_weight);
  for (const Argument &argument : arguments)
    if (argument.role != Role::Scalar)
      check_pointer(spec, argument, bound);
  check_overlap(spec, arguments, bound);
  return bound;
}

} // namespace moegen
