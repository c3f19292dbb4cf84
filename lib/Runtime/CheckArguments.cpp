#include "Runtime/CheckArguments.h"

#include <cmath>

#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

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
  std::array<Footprint, kMostArguments> seen_;
  std::size_t count_ = 0;
};

Footprint footprint_of(const Argument &argument, const Frame &frame) {
  const ArgumentValue &value = frame[argument.slot];
  const auto start = value.as<std::uintptr_t>();
  const std::uintptr_t rows = argument.shape.front().in(frame);
  std::uintptr_t row = value.element_bytes();
  for (const Extent &extent : std::span(argument.shape).subspan(1))
    row *= extent.in(frame);
  if (argument.stride && rows > 0)
    return {argument.name,
            argument.is_written(),
            start,
            row,
            static_cast<std::uintptr_t>(argument.stride->in(frame)*value.element_bytes()),
            rows};
  return {argument.name, argument.is_written(), start, rows * row, rows * row, 1};
}

bool is_empty(const Argument &argument, const Frame &frame) {
  return std::ranges::any_of(argument.shape, [&](const Extent &extent) { return extent.in(frame) == 0; });
}

void check_pointer(const Argument &argument, const ArgumentValue &value) {
  if (value.pointer() == nullptr && !argument.is_optional)
    refuse(argument.name, " is null; this spec needs it as ", argument.describe());
  if (argument.role == Role::Indices && value.element_bytes() != 4 && value.element_bytes() != 8)
    refuse(argument.name, ".element_bytes must be 4 or 8, not ", value.element_bytes());
  if ((value.integer() & (value.element_bytes() - 1)) != 0)
    refuse(argument.name, " is not aligned to its elements of ", value.element_bytes(), " bytes");
}

void check_factor(const Argument &argument, float value) {
  if (!std::isfinite(value))
    refuse(argument.name, " must be finite, not ", value);
  if (argument.check != nullptr)
    argument.check(argument.name, value);
}

Footprint checked_workspace(const Signature &signature, const Frame &frame) {
  const std::size_t needed = signature.workspace_bytes(frame);
  const auto start = frame[signature.workspace_slot()].as<std::uintptr_t>();
  const auto given = frame[signature.workspace_bytes_slot()].as<std::size_t>();
  if (needed > 0 && (start == 0 || given < needed))
    refuse("workspace must hold ", needed, " bytes for ", counted(frame.rows(), "row"), ", and ",
           start == 0 ? "is null" : cat("workspace_bytes is ", given));
  if (needed > 0 && start % kWorkspaceAlignment != 0)
    refuse("workspace is not aligned to ", kWorkspaceAlignment, " bytes");
  return {"workspace", true, start, needed, needed, 1};
}

} // namespace

void check_arguments(const Signature &signature, const Frame &frame, bool needs_workspace) {
  const std::int64_t rows = frame.rows();
  Footprints footprints;
  for (const Argument &argument : signature.arguments()) {
    if (argument.role == Role::Factor)
      check_factor(argument, frame[argument.slot].as<float>());
    if (argument.is_scalar() || argument.role == Role::Workspace)
      continue;
    // With no rows, only the outputs that still have elements are touched.
    if (rows == 0 && (argument.role != Role::Output || is_empty(argument, frame)))
      continue;
    check_pointer(argument, frame[argument.slot]);
    footprints.add(footprint_of(argument, frame));
  }
  if (needs_workspace)
    footprints.add(checked_workspace(signature, frame));
}

} // namespace moegen
