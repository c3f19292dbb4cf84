#include "Kernel/Extent.h"

#include "Support/Text.h"

namespace moegen {

Extent Extent::size(std::string_view name) {
  Extent size(kRowsSlot);
  size.operation_ = Operation::Size;
  size.name_ = name;
  return size;
}

Extent Extent::of(Operation operation, const Extent &a, const Extent &b) {
  const bool multiplies = operation == Operation::Multiply;
  if (b == Extent(operation == Operation::Add ? 0 : 1) && operation != Operation::Min && operation != Operation::Max)
    return a;
  if (multiplies && a == Extent(1))
    return b;
  Extent result(0);
  result.operation_ = operation;
  result.operands_ = {a, b};
  return a.is_constant() && b.is_constant() ? Extent(result.at(0)) : result;
}

std::int64_t Extent::of_operands(const Frame &frame) const {
  const std::int64_t a = operands_[0].in(frame);
  const std::int64_t b = operands_[1].in(frame);
  switch (operation_) {
  case Operation::Add:
    return a + b;
  case Operation::Multiply:
    return a * b;
  case Operation::Min:
    return std::min(a, b);
  case Operation::Max:
    return std::max(a, b);
  default:
    return b < 1 ? 0 : (a + b - 1) / b; // a size that is still unchecked may be 0
  }
}

std::int64_t Extent::at(std::int64_t rows) const {
  Frame frame;
  frame[kRowsSlot].set(rows);
  return in(frame);
}

void Extent::place(const std::function<std::size_t(std::string_view)> &slot_of) {
  if (is_size())
    number_ = static_cast<std::int64_t>(slot_of(name_));
  for (Extent &operand : operands_)
    operand.place(slot_of);
}

std::string Extent::printed(bool as_code) const {
  if (operands_.empty())
    return is_size() ? std::string(name_) : cat(number_);
  const Extent &a = operands_[0];
  const Extent &b = operands_[1];
  const auto factor = [&](const Extent &part, bool divides) {
    const bool is_bare = part.operands_.empty() || part.operation_ == Operation::Min ||
                         part.operation_ == Operation::Max || (part.operation_ == Operation::Multiply && !divides) ||
                         (part.operation_ == Operation::CeilDiv && !as_code);
    return is_bare ? part.printed(as_code) : cat('(', part.printed(as_code), ')');
  };
  switch (operation_) {
  case Operation::Add:
    if (b.is_constant() && b.number_ < 0)
      return cat(a.printed(as_code), " - ", -b.number_);
    return cat(a.printed(as_code), " + ", b.printed(as_code));
  case Operation::Multiply:
    return cat(factor(a, false), " * ", factor(b, false));
  case Operation::CeilDiv:
    return as_code ? cat('(', (a + (b + -1)).code(), ") / ", factor(b, true))
                   : cat("ceil(", factor(a, false), " / ", factor(b, true), ')');
  default:
    return cat(as_code ? "std::" : "", operation_ == Operation::Min ? "min" : "max", as_code ? "<long long>(" : "(",
               a.printed(as_code), ", ", b.printed(as_code), ')');
  }
}

} // namespace moegen
