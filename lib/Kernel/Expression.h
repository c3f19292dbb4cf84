// A score that the user wrote as a formula in x.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace moegen {

inline constexpr std::size_t kLongestExpression = 1000;

enum class Operation : std::uint8_t {
  X,
  Number,
  Negate,
  Add,
  Subtract,
  Multiply,
  Divide,
  Exp,
  Log,
  Log1p,
  Sqrt,
  Tanh,
  Erf,
  Abs,
  Min,
  Max,
  Pow,
  Sigmoid,
  Softplus,
};

struct Term {
  Operation operation;
  std::vector<std::size_t> operands = {}; // earlier terms
  float number = 0;
};

// Each term follows its operands, and the last is the result.
using Expression = std::vector<Term>;

// An error points at its column.
Expression parse_expression(std::string_view text);

// Text that parses to the same terms. Refuses one that would be too long.
std::string expression_text(const Expression &expression);

} // namespace moegen
