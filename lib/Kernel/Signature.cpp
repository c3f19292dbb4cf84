#include "Kernel/Signature.h"

#include <algorithm>

#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

// With this, no tensor's extent in bytes overflows.
constexpr std::int64_t kMostElements = std::int64_t{1} << 56;

[[noreturn]] void refuse_value(const Argument &argument, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (argument.role == Role::Stride)
    refuse(argument.name, " must be at least a row's ", counted(least, "element"), " and fit in memory, and is ",
           value);
  refuse(argument.name, " must be ", least == most ? cat(least) : cat("from ", least, " to ", most), ", not ", value,
         argument.hint.empty() ? "" : ": ", argument.hint);
}

} // namespace

std::vector<std::int64_t> Argument::shape_in(const Frame &frame) const {
  std::vector<std::int64_t> sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), [&](const Extent &extent) { return extent.in(frame); });
  return sizes;
}

std::string Argument::describe() const {
  const std::string_view type = role == Role::Indices ? "i32 or i64" : name_of(dtype);
  if (is_scalar())
    return std::string(type);
  std::vector<std::string> sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), &Extent::text);
  return cat(type, " [", join(sizes, ", "), ']', is_optional ? ", or null" : "");
}

std::string Argument::describe_with_role() const {
  if (role == Role::Counter)
    return "added to: " + describe();
  return (role == Role::Output ? "out: " : "") + describe();
}

Signature::Signature(std::int64_t most_rows, std::string_view hint) {
  add({.name = "rows", .role = Role::Size, .least = 0, .most = most_rows, .hint = hint});
}

void Signature::add(const Argument &argument) {
  if (arguments_.size() == kMostArguments || find(argument.name) != nullptr)
    fail(ErrorKind::Internal, "a signature cannot take ", argument.name);
  const std::size_t slot = arguments_.size();
  arguments_.emplace_back(argument).slot = slot;
  if (argument.role == Role::Factor)
    usual_[slot].set(static_cast<float>(argument.usual));
  else if (!argument.is_scalar() && argument.role != Role::Indices)
    usual_[slot].point(nullptr, size_of(argument.dtype));
  if (argument.stride)
    add({.name = argument.stride->name(),
         .role = Role::Stride,
         .is_optional = true,
         .least = argument.shape.at(1),
         .most = ceil_div(Extent(kMostElements), argument.shape.at(0))});
}

void Signature::add_if(bool used, const Argument &argument) {
  if (used)
    add(argument);
  else
    unused_names_.push_back(argument.name);
}

void Signature::finish(const Extent &workspace_bytes) {
  add({.name = "workspace", .role = Role::Workspace, .dtype = DType::Bool, .is_listed = false});
  add({.name = "workspace_bytes", .role = Role::Size, .is_listed = false});
  workspace_bytes_ = placed(workspace_bytes);
  for (Argument &argument : arguments_) {
    for (Extent &extent : argument.shape)
      extent = placed(extent);
    if (std::optional<Extent> &stride = argument.stride)
      stride = placed(*stride);
    argument.least = placed(argument.least);
    argument.most = placed(argument.most);
    if (argument.is_integer() && argument.has_range() && argument.slot != kRowsSlot)
      ranged_slots_.push_back(argument.slot);
  }
}

std::vector<Argument> Signature::listed() const {
  std::vector<Argument> some;
  std::ranges::copy_if(arguments_, std::back_inserter(some), &Argument::is_listed);
  return some;
}

const Argument *Signature::find(std::string_view name) const {
  const auto found = std::ranges::find(arguments_, name, &Argument::name);
  return found == arguments_.end() ? nullptr : &*found;
}

const Argument &Signature::at(std::string_view name) const {
  const Argument *found = find(name);
  if (found == nullptr)
    fail(ErrorKind::Internal, "the signature has no ", name);
  return *found;
}

Extent Signature::placed(Extent extent) const {
  extent.place([&](std::string_view name) { return at(name).slot; });
  return extent;
}

const Argument &Signature::lead() const { return *std::ranges::find_if(arguments_, &Argument::leads); }

void Signature::check_rows(std::int64_t rows) const {
  if (rows < 0 || rows > most_rows())
    refuse_value(arguments_.front(), rows, 0, most_rows());
}

void Signature::complete(Frame &frame) const {
  const std::int64_t rows = frame.rows();
  check_rows(rows);
  for (const std::size_t slot : ranged_slots_) {
    const Argument &argument = arguments_[slot];
    if (rows == 0 && argument.role == Role::Stride)
      continue;
    const std::int64_t value = frame[argument.slot].integer();
    const std::int64_t least = argument.least.in(frame);
    if (value == 0 && least > 0 && (argument.is_optional || rows == 0))
      frame[argument.slot].set(least);
    else if (value != least && (value < least || value > argument.most.in(frame)))
      refuse_value(argument, value, least, argument.most.in(frame));
  }
}

bool Signature::has_work(const Frame &frame) const {
  return frame.rows() != 0 || std::ranges::any_of(arguments_, [&](const Argument &argument) {
           return argument.is_total && frame[argument.slot].pointer() != nullptr;
         });
}

} // namespace moegen
