#include "Runtime/CheckArguments.h"

#include <cmath>

#include "Spec/Launches.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr std::size_t kMostTensors = 48;
constexpr std::uintptr_t kWorkspaceAlignment = 16;

// `count` runs of `length` bytes, `pitch` apart.
struct Footprint {
  std::string_view name;
  bool is_written;
  std::uintptr_t start;
  std::uintptr_t length;
  std::uintptr_t pitch;
  std::uintptr_t count;

  [[nodiscard]] std::uintptr_t end() const { return start + (count - 1) * pitch + length; }

  [[nodiscard]] bool meets(std::uintptr_t first, std::uintptr_t last) const {
    // Only the first run that ends after `first` can begin before `last`.
    const std::uintptr_t run = first < start + length ? 0 : (first - start - length) / pitch + 1;
    return run < count && start + run * pitch < last;
  }

  // Of two with gaps, only columns of one matrix can be told apart.
  [[nodiscard]] bool meets(const Footprint &other) const {
    if (start >= other.end() || other.start >= end())
      return false;
    if (pitch == other.pitch)
      return other.start >= start ? meets(other.start, other.start + other.length) : other.meets(start, start + length);
    return meets(other.start, other.end()) && other.meets(start, end());
  }
};

// Refuses one that is written and meets another.
class Footprints {
public:
  void add(const Footprint &next) {
    if (next.start == 0 || next.length == 0)
      return;
    for (const Footprint &other : std::span(seen_).first(count_))
      if ((next.is_written || other.is_written) && next.meets(other))
        refuse("the output ", other.is_written ? other.name : next.name, " overlaps ",
               other.is_written ? next.name : other.name);
    seen_.at(count_++) = next;
  }

private:
  std::array<Footprint, kMostTensors> seen_;
  std::size_t count_ = 0;
};

Footprint footprint_of(const Argument &argument, const BoundArgs &bound) {
  const Indices pointer = argument.pointer(bound);
  const auto start = reinterpret_cast<std::uintptr_t>(pointer.data);
  const std::uintptr_t rows = argument.outer.in(bound);
  const std::uintptr_t row = (argument.inner ? argument.inner->in(bound) : 1) * pointer.element_bytes;
  if (argument.stride && rows > 0)
    return {argument.name,
            argument.is_written(),
            start,
            row,
            static_cast<std::uintptr_t>(argument.stride->in(bound)*pointer.element_bytes),
            rows};
  return {argument.name, argument.is_written(), start, rows * row, rows * row, 1};
}

void check_pointer(const Argument &argument, const BoundArgs &bound) {
  const Indices pointer = argument.pointer(bound);
  if (pointer.data == nullptr && !argument.is_optional())
    refuse(argument.name, " is null; this spec needs it as ", describe(argument));
  if (argument.role == Role::Indices && pointer.element_bytes != 4 && pointer.element_bytes != 8)
    refuse(argument.name, ".element_bytes must be 4 or 8, not ", pointer.element_bytes);
  if (reinterpret_cast<std::uintptr_t>(pointer.data) % pointer.element_bytes != 0)
    refuse(argument.name, " is not aligned to its elements of ", pointer.element_bytes, " bytes");
}

void check_factor(const Argument &argument, float value) {
  if (!std::isfinite(value))
    refuse(argument.name, " must be finite, not ", value);
  if (const auto *constant = std::ranges::find(kConstants, argument.name, &Constant::name);
      constant != kConstants.end())
    check_constant(*constant, value);
}

Footprint checked_workspace(const AnySpec &spec, const RouteArgs &given) {
  const std::size_t needed = workspace_bytes(spec, given.rows);
  const auto start = reinterpret_cast<std::uintptr_t>(given.workspace);
  if (needed > 0 && (start == 0 || given.workspace_bytes < needed))
    refuse("workspace must hold ", needed, " bytes for ", given.rows, " rows, and ",
           start == 0 ? "is null" : cat("workspace_bytes is ", given.workspace_bytes));
  if (needed > 0 && start % kWorkspaceAlignment != 0)
    refuse("workspace is not aligned to ", kWorkspaceAlignment, " bytes");
  return {"workspace", true, start, needed, needed, 1};
}

} // namespace

void check_arguments(const AnySpec &spec, std::span<const Argument> arguments, const BoundArgs &bound) {
  Footprints footprints;
  for (const Argument &argument : arguments) {
    if (argument.role == Role::Scalar && argument.dtype == DType::F32)
      check_factor(argument, bound.at<float>(argument.offset));
    // With no rows, only a sort's totals are touched.
    if (argument.role == Role::Scalar ||
        (bound.given.rows == 0 && (!argument.is_output() || argument.outer.in(bound) == 0)))
      continue;
    check_pointer(argument, bound);
    footprints.add(footprint_of(argument, bound));
  }
  footprints.add(checked_workspace(spec, bound.given));
}

} // namespace moegen
