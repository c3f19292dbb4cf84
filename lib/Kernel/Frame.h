// The values of one launch call, in the order of its signature. It lives on the stack.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace moegen {

inline constexpr std::size_t kMostArguments = 64;
inline constexpr std::size_t kRowsSlot = 0;

// A kernel's parameter of any type, as the driver reads it: a number or a pointer at its start, or an Indices.
class ArgumentValue {
public:
  template <class T> [[nodiscard]] T as() const {
    T value;
    std::memcpy(static_cast<void *>(&value), &word_, sizeof(T)); // NOLINT(bugprone-sizeof-expression)
    return value;
  }
  template <class T> void set(T value) {
    static_assert(sizeof(T) <= sizeof(word_));                         // NOLINT(bugprone-sizeof-expression)
    std::memcpy(&word_, static_cast<const void *>(&value), sizeof(T)); // NOLINT(bugprone-sizeof-expression)
  }

  [[nodiscard]] std::int64_t integer() const { return word_; }
  [[nodiscard]] void *pointer() const { return as<void *>(); }
  // Of a tensor.
  [[nodiscard]] std::int64_t element_bytes() const { return element_bytes_; }
  void point(const void *data, std::int64_t element_bytes) {
    set(data);
    element_bytes_ = element_bytes;
  }

private:
  std::int64_t word_ = 0;
  std::int64_t element_bytes_ = 0;
};

struct Frame : std::array<ArgumentValue, kMostArguments> {
  [[nodiscard]] std::int64_t rows() const { return (*this)[kRowsSlot].integer(); }
};

} // namespace moegen
