// Tests that are made when the program starts, from what its files have registered.
#pragma once

#include <functional>
#include <string>

namespace moegen::test {

// A constant of this type has main() call `add_tests`, once every other constant exists.
struct AtStart {
  explicit AtStart(void (*add_tests)()) noexcept;
};

void add_test(const std::string &suite, const std::string &name, const std::function<void()> &body);

} // namespace moegen::test
