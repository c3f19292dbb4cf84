// Predicates for EXPECT_TRUE that say what went wrong.
#pragma once

#include <functional>
#include <string_view>

#include <gtest/gtest.h>

#include "Kernel/Spec.h"
#include "Tensor/Tensor.h"

namespace moegen::test {

testing::AssertionResult contains(std::string_view text, std::string_view part);

// Whether `work` throws an Error of this kind, with `part` in its message.
testing::AssertionResult fails(ErrorKind kind, std::string_view part, const std::function<void()> &work);
testing::AssertionResult refuses(std::string_view part, const std::function<void()> &work);

// Whether the float64 reference accepts every row.
testing::AssertionResult routes_right(const Spec &spec, const Tensors &inputs, const Tensors &outputs);
testing::AssertionResult same_bits(const Tensors &actual, const Tensors &expected);

} // namespace moegen::test
