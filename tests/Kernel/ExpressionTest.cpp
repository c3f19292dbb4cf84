#include "Kernel/Expression.h"

#include <cmath>
#include <numbers>

#include "Common/Assertions.h"
#include "Kinds/Router/Spec.h"

namespace moegen::test {
namespace {

// The weight that a lone expert gets.
double value_of(const std::string &score, double x) {
  const RouterSpec spec = {.experts = 1, .top_k = 1, .score = score, .renormalize = false};
  return Spec(spec)->reference({{"logits", Tensor::of(DType::F32, {1, 1}, {x})}}).at("weights").number(0);
}

std::string reprinted(std::string_view text) { return expression_text(parse_expression(text)); }

TEST(Expression, OperatorsBindAsInArithmetic) {
  const std::map<std::string, double> at_two = {
      {"1 + x * 3", 7}, {"(1 + x) * 3", 9}, {"8 - x - 1", 5}, {"16 / x / 4", 2}, {"12 / x * 3", 18},
      {"-x + 5", 3},    {"3 - -x", 5},      {"3 * -x", -6},   {"+X\t*.5e1", 10},
  };
  for (const auto &[text, value] : at_two)
    EXPECT_EQ(value_of(text, 2), value) << text;
}

TEST(Expression, EveryFunctionHasItsUsualMeaning) {
  const std::map<std::string, double> at_a_half = {
      {"exp(x)", 1.6487213},
      {"log(x)", -std::numbers::ln2},
      {"log1p(x)", 0.4054651},
      {"sqrt(x)", std::numbers::sqrt2 / 2},
      {"tanh(x)", 0.4621172},
      {"erf(x)", 0.5204999},
      {"abs(-x)", 0.5},
      {"min(x, 0.25)", 0.25},
      {"max(x, 0.25)", 0.5},
      {"pow(x, 3)", 0.125},
      {"sigmoid(x)", 0.6224593},
      {"softplus(x)", 0.9740770},
      {"relu(x) + relu(-x)", 0.5},
  };
  for (const auto &[text, value] : at_a_half)
    EXPECT_NEAR(value_of(text, 0.5), value, 2e-7) << text;
}

TEST(Expression, ErrorsPointAtTheirColumn) {
  const std::map<std::string, std::string> errors = {
      {"", "column 1: expected a number"},
      {"x + * 2", "column 5: expected a number, x, a function or '('\n  x + * 2\n      ^"},
      {"2 x", "column 3: expected an operator"},
      {"(x + 1", "column 7: expected ')'"},
      {"x)", "column 2: expected an operator"},
      {"1 + sin(x)", "column 5: unknown name 'sin'; the names are x, exp"},
      {"sofmax", "column 1: 'sofmax' is not softmax"},
      {"min(x)", "column 6: expected ','"},
      {"exp(x, 2)", "column 6: expected ')'"},
      {"x ^ 2", "column 3: write a power as pow(a, b)"},
      {"x ** 2", "column 3: write a power as pow(a, b)"},
      {"x * 1e39", "column 5: this is not a number that f32 can hold"},
      {"x + .", "column 5: this is not a number"},
      {"x; exit(1)", "column 2: expected an operator"},
      {"x\n#error", "column 2: expected an operator or the end\n  x?#error"},
      {std::string("x\0+1", 4), "column 2: expected an operator"},
  };
  for (const auto &[text, message] : errors)
    EXPECT_TRUE(refuses(message, [&] { parse_expression(text); })) << text;
}

TEST(Expression, DepthAndLengthAreLimited) {
  const auto nested = [](std::size_t depth) { return std::string(depth, '(') + 'x' + std::string(depth, ')'); };
  EXPECT_EQ(reprinted(nested(63)), "x");
  EXPECT_TRUE(refuses("deeper than the limit of 64", [&] { parse_expression(nested(64)); }));
  EXPECT_TRUE(refuses("deeper than the limit of 64", [] { parse_expression(std::string(900, '-') + 'x'); }));
  EXPECT_EQ(reprinted(std::string(999, ' ') + 'x'), "x");
  EXPECT_TRUE(refuses("limit of 1000 characters", [] { parse_expression(std::string(1000, ' ') + 'x'); }));
}

TEST(Expression, PrintsTheParenthesesThatMatterAndReadsThemBack) {
  const std::map<std::string, std::string> texts = {
      {"((x-1))-2", "x - 1 - 2"}, {"x-(1-x)", "x - (1 - x)"},       {"x+(1+x)", "x + (1 + x)"},
      {"x/(2*x)", "x / (2 * x)"}, {"(x*2)+(x/3)", "x * 2 + x / 3"}, {"-(x+1)*-x", "-(x + 1) * -x"},
      {"RELU(x)", "max(x, 0)"},   {"pow(x,0.10)", "pow(x, 0.1)"},   {"x*1E-20", "x * 1e-20"},
  };
  for (const auto &[written, printed] : texts) {
    EXPECT_EQ(reprinted(written), printed);
    EXPECT_EQ(reprinted(printed), printed);
  }
}

} // namespace
} // namespace moegen::test
