// A size as a formula in a launch's own sizes: of a tensor's axis, a grid or a workspace. The one formula is evaluated
// at launch, printed for people and for emitted launchers, and handed to Python.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "Kernel/Frame.h"

namespace moegen {

class Extent {
public:
  enum class Operation : std::uint8_t { Constant, Size, Add, Multiply, Min, Max, CeilDiv };

  // NOLINTNEXTLINE(google-explicit-constructor): a number is a formula.
  Extent(std::int64_t constant) : number_(constant) {}
  static Extent rows() { return size("rows"); }
  // Any other than `rows` has a value only once Signature::placed() has found its slot.
  static Extent size(std::string_view name);

  friend Extent operator+(const Extent &a, const Extent &b) { return of(Operation::Add, a, b); }
  friend Extent operator*(const Extent &a, const Extent &b) { return of(Operation::Multiply, a, b); }
  friend Extent min(const Extent &a, const Extent &b) { return of(Operation::Min, a, b); }
  friend Extent max(const Extent &a, const Extent &b) { return of(Operation::Max, a, b); }
  friend Extent ceil_div(const Extent &a, const Extent &b) { return of(Operation::CeilDiv, a, b); }

  [[nodiscard]] std::int64_t in(const Frame &frame) const {
    if (operation_ == Operation::Constant)
      return number_;
    return operation_ == Operation::Size ? frame[slot()].integer() : of_operands(frame);
  }
  // For one in `rows` alone.
  [[nodiscard]] std::int64_t at(std::int64_t rows) const;

  [[nodiscard]] Operation operation() const { return operation_; }
  [[nodiscard]] bool is_constant() const { return operation_ == Operation::Constant; }
  [[nodiscard]] bool is_size() const { return operation_ == Operation::Size; }
  [[nodiscard]] const std::vector<Extent> &operands() const { return operands_; }
  // Of a bare size.
  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] std::size_t slot() const { return static_cast<std::size_t>(number_); }

  void place(const std::function<std::size_t(std::string_view)> &slot_of);

  // Such as "min(ceil(rows * 8 / 256), 64)".
  [[nodiscard]] std::string text() const { return printed(/*as_code=*/false); }
  // C++ that needs <algorithm>.
  [[nodiscard]] std::string code() const { return printed(/*as_code=*/true); }

  bool operator==(const Extent &) const = default;

private:
  static Extent of(Operation operation, const Extent &a, const Extent &b);
  [[nodiscard]] std::int64_t of_operands(const Frame &frame) const;
  [[nodiscard]] std::string printed(bool as_code) const;

  Operation operation_ = Operation::Constant;
  std::int64_t number_; // a constant, or a size's slot
  std::string_view name_;
  std::vector<Extent> operands_;
};

} // namespace moegen
